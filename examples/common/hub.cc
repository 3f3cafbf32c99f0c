#include "lamina/examples/common/hub.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <optional>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "lamina/examples/common/http.h"
#include "lamina/examples/common/settings.h"

namespace examples {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr char kIndex[] = "model.safetensors.index.json";

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::runtime_error(absl::StrCat(parts...));
}

std::string variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

fs::path cache_folder() {
  const std::string home = variable("HOME");
  const std::string base =
      variable("HF_HOME", variable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  const std::string cache =
      variable("HF_HUB_CACHE", variable("HUGGINGFACE_HUB_CACHE", base + "/hub"));
  if (!cache.starts_with("~/")) return fs::absolute(cache);
  if (home.empty()) fail("there is no folder for downloads. Set HF_HOME or HOME.");
  return home + cache.substr(1);
}

bool is_offline() {
  const std::string value = absl::AsciiStrToUpper(variable("HF_HUB_OFFLINE"));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

// The hub's own rule, which also keeps a name from meaning anything in a path or a URL.
bool is_hub_name(const std::string& name) {
  const Words parts = absl::StrSplit(name, '/');
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  const auto is_word = [&](const std::string& part) {
    return !part.empty() && part.size() <= 96 && is_plain(part.front()) && is_plain(part.back()) &&
           std::all_of(part.begin(), part.end(),
                       [&](char c) { return is_plain(c) || c == '-' || c == '.'; });
  };
  return parts.size() <= 2 && std::all_of(parts.begin(), parts.end(), is_word) &&
         !absl::StrContains(name, "--") && !absl::StrContains(name, "..");
}

bool is_commit(const std::string& text) {
  return text.size() == 40 && std::all_of(text.begin(), text.end(), absl::ascii_isxdigit);
}

// The files that hold the weights, as far as the folder tells.
Words weight_files(const fs::path& folder) {
  if (weights_in(folder).filename() != kIndex) return {kWeights};
  return read_json(folder / kIndex, [](const nlohmann::json& index) {
    Words shards;
    for (const auto& entry : setting<std::map<std::string, std::string>>(index, "weight_map")) {
      shards.push_back(entry.second);
    }
    return shards;
  });
}

std::optional<std::string> first_missing(const fs::path& folder, const Words& files) {
  for (const std::string& wanted : files) {
    for (const std::string& file : wanted == kWeights ? weight_files(folder) : Words{wanted}) {
      if (!fs::is_regular_file(folder / file)) return file;
    }
  }
  return std::nullopt;
}

// The hub gives the size of a large file on the redirect to it.
std::optional<uint64_t> stated_size(const Headers& headers) {
  for (const char* name : {"x-linked-size", "content-length"}) {
    uint64_t size = 0;
    if (headers.contains(name) && absl::SimpleAtoi(headers.at(name), &size)) return size;
  }
  return std::nullopt;
}

class Descriptor {
 public:
  explicit Descriptor(const fs::path& path) : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (number_ < 0) fail("cannot open ", path.string(), ": ", std::strerror(errno));
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

// One model's part of the cache. Only one process at a time has it.
class Repository {
 public:
  Repository(std::string name, fs::path folder)
      : name_(std::move(name)), folder_(std::move(folder)), lock_(folder_) {
    // A file system that has no locks still gets whole files, if from one process.
    flock(lock_.number(), LOCK_EX);
  }
  Repository(const Repository&) = delete;
  Repository& operator=(const Repository&) = delete;
  ~Repository() {
    std::error_code ignored;
    fs::remove(partial(), ignored);
  }

  // All come from one commit, which becomes the current one once they are there.
  fs::path download(const Words& files) const {
    try {
      return download(files, latest_commit(files.front()));
    } catch (const HttpError& error) {
      // The hub answers alike for a private model and for none.
      if (error.status != 401 && error.status != 403 && error.status != 404) throw;
      fail(error.what(), " There is no folder ", name_,
           ", and the hub gave no such file of a public model of that name.");
    }
  }

 private:
  fs::path download(const Words& files, const std::string& commit) const {
    fs::path snapshot = folder_ / "snapshots" / commit;
    while (std::optional<std::string> file = first_missing(snapshot, files)) {
      if (file == kWeights && !fs::exists(snapshot / kIndex) && !has(commit, kWeights) &&
          has(commit, kIndex)) {
        file = kIndex;
      }
      // An index may name anything.
      if (!is_hub_name(*file)) fail(name_, " names a file that cannot be on the hub: ", *file);
      std::cerr << "Downloading " << *file << " of " << name_ << '\n';
      fetch(url(commit, *file));
      keep_as(snapshot / *file);
    }
    if (!(std::ofstream(partial()) << commit << std::flush))
      fail("cannot write ", partial().string());
    keep_as(folder_ / "refs" / "main");
    return snapshot;
  }

  fs::path partial() const { return folder_ / "download.incomplete"; }

  void keep_as(const fs::path& path) const {
    if (fsync(Descriptor(partial()).number()) != 0) {
      fail("cannot write ", path.string(), ": ", std::strerror(errno));
    }
    fs::create_directories(path.parent_path());
    fs::rename(partial(), path);
  }

  std::string latest_commit(const std::string& file) const {
    Headers headers = http_head(url("main", file));
    if (is_commit(headers["x-repo-commit"])) return headers["x-repo-commit"];
    fail("the answer for ", url("main", file), " names no commit. Is HF_ENDPOINT a model hub?");
  }

  std::string url(const std::string& revision, const std::string& file) const {
    std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
    if (endpoint.ends_with('/')) endpoint.pop_back();
    return absl::StrCat(endpoint, "/", name_, "/resolve/", revision, "/", file);
  }

  bool has(const std::string& commit, const std::string& file) const {
    try {
      http_head(url(commit, file));
      return true;
    } catch (const HttpError& error) {
      if (error.status != 404) throw;
      return false;
    }
  }

  // Fills the partial file. Only a stated size tells the end of a file from a lost connection.
  void fetch(const std::string& address) const {
    std::optional<uint64_t> size = stated_size(http_head(address));
    const Headers headers = http_get(address, partial());
    if (!size) size = stated_size(headers);
    if (!size) {
      fail("cannot download ", address,
           ": the server gives no length, so the file may be cut short");
    }
    if (const uint64_t received = fs::file_size(partial()); received != *size) {
      fail("cannot download ", address, ": it is ", received < *size ? "cut short" : "too long",
           ". ", received, " bytes came, and it has ", *size, ".");
    }
  }

  std::string name_;
  fs::path folder_;
  Descriptor lock_;
};

}  // namespace

fs::path model_folder(const std::string& model, const Words& files) {
  if (fs::is_directory(model)) {
    if (const std::optional<std::string> file = first_missing(model, files)) {
      fail("the folder ", model, " has no ", *file);
    }
    return model;
  }
  if (fs::exists(model)) fail(model, " is a file. Name the folder that holds the model.");
  if (!is_hub_name(model)) {
    fail("\"", model,
         "\" is neither a folder nor a name on the hub, such as distilbert/distilgpt2");
  }
  const fs::path folder = cache_folder() / ("models--" + absl::StrReplaceAll(model, {{"/", "--"}}));
  std::string commit;
  std::ifstream(folder / "refs" / "main") >> commit;
  fs::path snapshot = folder / "snapshots" / commit;
  if (is_commit(commit) && !first_missing(snapshot, files)) return snapshot;
  if (is_offline()) {
    fail(model, " is not in ", cache_folder().string(), ", and HF_HUB_OFFLINE forbids a download");
  }
  fs::create_directories(folder);
  try {
    return Repository(model, folder).download(files);
  } catch (...) {
    std::error_code not_empty;
    fs::remove(folder, not_empty);  // A mistyped name leaves nothing behind.
    throw;
  }
}

fs::path weights_in(const fs::path& folder) {
  const bool sharded = !fs::exists(folder / kWeights) && fs::exists(folder / kIndex);
  return folder / (sharded ? kIndex : kWeights);
}

}  // namespace examples
