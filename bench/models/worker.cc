// Lamina's side of compare_models.py:  worker GPT2 RESNET, each a folder or a name on the hub.
//
// It prints the two folders, and then answers each line of its input with a line of numbers.
//
//   encode HEX              The tokens of that text.
//   gpt2 COUNT TOKEN...     Feeds COUNT tokens at once and the rest one by one, and gives the
//                           seconds for the first, and for each of the others on average.
//   resnet BATCH IMAGE      The seconds for that many copies of the preprocessed image.
//   save FILE               Writes the latest logits as .npy, and gives GPT-2's compilations.
#include <chrono>
#include <iostream>
#include <iterator>
#include <sstream>

#include "absl/strings/str_join.h"
#include "lamina/examples/common/hub.h"
#include "lamina/examples/gpt2/generate.h"
#include "lamina/examples/resnet/model.h"
#include "lamina/examples/resnet/preprocess.h"
#include "lamina/io/io.h"

namespace examples {
namespace {

// Abseil has no function for this that both its old and its new versions accept.
std::string from_hex(const std::string& digits) {
  std::string bytes;
  for (size_t i = 0; i < digits.size(); i += 2)
    bytes += static_cast<char>(std::stoi(digits.substr(i, 2), nullptr, 16));
  return bytes;
}

using namespace lamina;

double seconds(const std::function<void()>& run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void serve(const std::filesystem::path& gpt2, const std::filesystem::path& resnet) {
  const Tokenizer tokenizer(gpt2);
  Decoder decoder(load_gpt2(gpt2));
  const Preprocessor preprocess = load_preprocessor(resnet);
  const auto classify = compile(load_resnet(resnet), {.fullgraph = true});
  std::cout << gpt2.string() << '\n' << resnet.string() << '\n';

  std::vector<Tensor> logits;
  for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
    std::istringstream words(line);
    std::string command;
    std::string word;
    int64_t count = 0;
    words >> command;
    if (command == "encode") {
      words >> word;
      std::cout << absl::StrJoin(tokenizer.encode(from_hex(word)), " ");
    } else if (command == "gpt2" && words >> count) {
      const Tokens text(std::istream_iterator<int64_t>(words), {});
      const auto rest = text.begin() + count;
      decoder.clear();
      std::cout << seconds([&] { logits = {decoder.feed({text.begin(), rest})}; }) << ' ';
      const double total = seconds([&] {
        for (auto token = rest; token != text.end(); ++token)
          logits.push_back(decoder.feed({*token}));
      });
      std::cout << total / std::max(static_cast<double>(text.end() - rest), 1.0);
    } else if (command == "resnet" && words >> count >> word) {
      const Tensor images = repeat(preprocess(read_image(word)), {count, 1, 1, 1});
      Tensor result;
      std::cout << seconds([&] { result = classify(images); });
      logits = unbind(result);
    } else if (command == "save" && words >> word) {
      io::save_npy(word, stack(logits));
      std::cout << decoder.compilations();
    } else {
      throw std::runtime_error("there is no such command: " + line);
    }
  }
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  using examples::model_folder;
  try {
    if (argc != 3) throw std::runtime_error("this program is run by bench/models/run");
    examples::serve(
        model_folder(argv[1], {"config.json", "vocab.json", "merges.txt", examples::kWeights}),
        model_folder(argv[2], {"config.json", examples::kWeights}));
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
