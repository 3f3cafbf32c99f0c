#include "lamina/examples/common/hub.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace examples {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::runtime_error(absl::StrCat(parts...));
}

std::string setting(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

fs::path cache_folder() {
  const std::string home = setting("HOME");
  const std::string base =
      setting("HF_HOME", setting("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  const std::string cache =
      setting("HF_HUB_CACHE", setting("HUGGINGFACE_HUB_CACHE", base + "/hub"));
  if (!cache.starts_with("~/")) return fs::absolute(cache);
  if (home.empty()) fail("there is no folder for downloads. Set HF_HOME or HOME.");
  return home + cache.substr(1);
}

bool is_offline() {
  const std::string value = absl::AsciiStrToUpper(setting("HF_HUB_OFFLINE"));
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

// Null if there is none.
const std::string* first_missing(const fs::path& folder, const Words& files) {
  const auto found = std::find_if(files.begin(), files.end(), [&](const std::string& file) {
    return !fs::is_regular_file(folder / file);
  });
  return found == files.end() ? nullptr : &*found;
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
    const std::string commit = latest_commit(files.front());
    fs::path snapshot = folder_ / "snapshots" / commit;
    while (const std::string* file = first_missing(snapshot, files)) {
      std::cerr << "Downloading " << *file << " of " << name_ << '\n';
      request(commit, *file, {isatty(STDERR_FILENO) != 0 ? "--progress-bar" : "--silent"});
      keep_as(snapshot / *file);
    }
    if (!(std::ofstream(partial()) << commit << std::flush))
      fail("cannot write ", partial().string());
    keep_as(folder_ / "refs" / "main");
    return snapshot;
  }

 private:
  fs::path partial() const { return folder_ / "download.incomplete"; }

  void keep_as(const fs::path& path) const {
    if (fsync(Descriptor(partial()).number()) != 0) {
      fail("cannot write ", path.string(), ": ", std::strerror(errno));
    }
    fs::create_directories(path.parent_path());
    fs::rename(partial(), path);
  }

  std::string latest_commit(const std::string& file) const {
    request("main", file, {"--silent", "--head"});
    std::ifstream headers(partial());
    for (std::string line; std::getline(headers, line);) {
      constexpr char kHeader[] = "x-repo-commit:";
      if (!absl::StartsWithIgnoreCase(line, kHeader)) continue;
      std::string commit(absl::StripAsciiWhitespace(line.substr(std::strlen(kHeader))));
      if (is_commit(commit)) return commit;
    }
    fail("the answer for ", url("main", file), " names no commit. Is HF_ENDPOINT a model hub?");
  }

  std::string url(const std::string& revision, const std::string& file) const {
    std::string endpoint = setting("HF_ENDPOINT", "https://huggingface.co");
    if (endpoint.ends_with('/')) endpoint.pop_back();
    return absl::StrCat(endpoint, "/", name_, "/resolve/", revision, "/", file);
  }

  // Fills the partial file.
  void request(const std::string& revision, const std::string& file, const Words& options) const {
    Words words = absl::StrSplit(
        "curl --fail --show-error --location --globoff --proto =http,https --retry 2 "
        "--connect-timeout 30 --speed-limit 1 --speed-time 300",
        ' ');
    words.insert(words.end(), options.begin(), options.end());
    words.insert(words.end(), {"--output", partial(), "--url", url(revision, file)});
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    pid_t child = 0;
    if (const int error =
            posix_spawnp(&child, "curl", nullptr, nullptr, arguments.data(), environ)) {
      fail("cannot run curl to download ", name_, ": ", std::strerror(error),
           ". Install it, or name a folder that holds the model.");
    }
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    if (status == 0) return;
    constexpr int kRefused = 22;
    fail("cannot download ", url(revision, file),
         WIFEXITED(status) && WEXITSTATUS(status) == kRefused
             ? absl::StrCat(". There is no folder ", name_,
                            ", and the hub gave no such file of a public model of that name.")
             : ". Try again, or name a folder that holds the model.");
  }

  std::string name_;
  fs::path folder_;
  Descriptor lock_;
};

}  // namespace

fs::path model_folder(const std::string& model, const Words& files) {
  if (fs::is_directory(model)) {
    if (const std::string* file = first_missing(model, files)) {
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
  if (is_commit(commit) && first_missing(snapshot, files) == nullptr) return snapshot;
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

}  // namespace examples
