// Continues a text with a pretrained GPT-2.
#include <chrono>
#include <cmath>
#include <iostream>
#include <stdexcept>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "lamina/examples/common/hub.h"
#include "lamina/examples/common/program.h"
#include "lamina/examples/gpt2/generate.h"

ABSL_FLAG(std::string, model, "distilbert/distilgpt2", "A folder, or a name on the hub");
ABSL_FLAG(int64_t, tokens, 40, "The most tokens to generate");
ABSL_FLAG(double, temperature, 0, "0 takes the likeliest token");
ABSL_FLAG(int64_t, top_k, 50, "How many of the likeliest tokens to sample from");
ABSL_FLAG(uint64_t, seed, 0, "The seed of the sampling");

namespace examples {
namespace {

constexpr char kHelp[] = R"(Usage: gpt2 [OPTIONS] "PROMPT"

Continues the prompt with a GPT-2 language model. A model that is named is downloaded from the
Hugging Face hub the first time: 353 MB for the default. Put -- before a prompt that starts with -.

  --model=NAME      A name on the hub, or a folder with config.json, vocab.json, merges.txt, and
                    model.safetensors or its shards. The default is distilbert/distilgpt2.
  --tokens=N        The most tokens to generate. The default is 40.
  --temperature=T   Samples at this temperature. The default, 0, takes the likeliest token.
  --top_k=K         Samples among the K likeliest tokens, or with 0 among all. The default is 50.
  --seed=N          The seed of the sampling. The default is 0.
)";

void run(const std::optional<std::string>& text) {
  if (!text) throw std::runtime_error("give a prompt: gpt2 \"Once upon a time\". See --help.");
  const int64_t count = absl::GetFlag(FLAGS_tokens);
  const Sampling sampling = {absl::GetFlag(FLAGS_temperature), absl::GetFlag(FLAGS_top_k),
                             lamina::Generator(absl::GetFlag(FLAGS_seed))};
  if (count < 1) throw std::runtime_error("--tokens must be positive");
  if (sampling.top_k < 0) throw std::runtime_error("--top_k must not be negative");
  if (sampling.temperature < 0 || !std::isfinite(sampling.temperature)) {
    throw std::runtime_error("--temperature must be finite and not negative");
  }

  const std::filesystem::path folder = model_folder(
      absl::GetFlag(FLAGS_model), {"config.json", "vocab.json", "merges.txt", kWeights});
  const Tokenizer tokenizer(folder);
  Tokens prompt = tokenizer.encode(*text);
  Decoder decoder(load_gpt2(folder));
  // In training, each text follows the end of another.
  if (const auto end = decoder.config().end_token; end && prompt.empty()) prompt = {*end};

  std::string unprinted = *text;
  std::vector<std::chrono::steady_clock::time_point> times;
  const Ending ending = generate(decoder, prompt, count, sampling, [&](int64_t token) {
    unprinted += tokenizer.decode(token);
    std::cout << take_characters(unprinted) << std::flush;
    times.push_back(std::chrono::steady_clock::now());
  });
  std::cout << take_characters(unprinted, /*end=*/true) << '\n' << std::flush;

  std::cerr << absl::StrFormat("Tokens: %d after %d. Compilations: %d.", times.size(),
                               prompt.size(), decoder.compilations());
  if (times.size() > 2) {  // The first two include compiling.
    const std::chrono::duration<double, std::milli> steady = times.back() - times[1];
    std::cerr << absl::StrFormat(" A token takes %.1f ms.",
                                 steady.count() / static_cast<double>(times.size() - 2));
  }
  std::cerr << (ending == Ending::kFullContext ? " The model's context is full.\n" : "\n");
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(argc, argv, examples::kHelp, examples::run);
}
