// The forward half of eager autograd: turning calls on tracked tensors into steps.
#pragma once

namespace lamina::internal {

// Tells the dispatcher where such calls go. It must come before any tensor is tracked.
void install_recorder();

}  // namespace lamina::internal
