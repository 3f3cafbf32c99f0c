#include "lamina/examples/common/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace examples {
namespace {

constexpr int kRetries = 2;

bool is_passing(int64_t status) { return status == 408 || status == 429 || status >= 500; }

class Request {
 public:
  explicit Request(std::string url) : url_(std::move(url)) {
    if (handle_ == nullptr) fail("libcurl cannot start");
    set(CURLOPT_ERRORBUFFER, cause_);
    set(CURLOPT_URL, url_.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "lamina-examples");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 20L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 30L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 300L);
    // The program curl reads these, and the library does not.
    for (const auto& [name, option] : {std::pair("SSL_CERT_DIR", CURLOPT_CAPATH),
                                       {"SSL_CERT_FILE", CURLOPT_CAINFO},
                                       {"CURL_CA_BUNDLE", CURLOPT_CAINFO}}) {
      const char* value = std::getenv(name);
      if (value != nullptr && *value != 0) set(option, value);
    }
  }

  Headers head() {
    set(CURLOPT_NOBODY, 1L);
    return retry([&] { return curl_easy_perform(handle_.get()); });
  }

  Headers get(const std::filesystem::path& path) {
    set(CURLOPT_NOPROGRESS, isatty(STDERR_FILENO) != 0 ? 0L : 1L);
    return retry([&] {
      std::ofstream file(path, std::ios::binary);
      int error = file ? 0 : errno;
      std::pair sink(&file, &error);
      set(CURLOPT_WRITEDATA, &sink);
      set(CURLOPT_WRITEFUNCTION, write);
      const CURLcode code = error == 0 ? curl_easy_perform(handle_.get()) : CURLE_WRITE_ERROR;
      if (error != 0)
        fail(absl::StrCat("cannot write ", path.string(), ": ", std::strerror(error)));
      return code;
    });
  }

 private:
  // It keeps errno, which libcurl's later calls may change.
  static size_t write(char* bytes, size_t /*one*/, size_t count, void* sink) {
    const auto [file, error] = *static_cast<std::pair<std::ofstream*, int*>*>(sink);
    if (file->write(bytes, static_cast<std::streamsize>(count)).flush()) return count;
    *error = errno;
    return 0;
  }

  std::string message(const std::string& cause) const {
    return absl::StrCat("cannot download ", url_, ": ", cause);
  }
  [[noreturn]] void fail(const std::string& cause) const {
    throw std::runtime_error(message(cause));
  }

  template <class T>
  void set(CURLoption option, T value) {
    const CURLcode code = curl_easy_setopt(handle_.get(), option, value);
    if (code != CURLE_OK) fail(curl_easy_strerror(code));
  }

  long number(CURLINFO which) const {
    long value = 0;
    curl_easy_getinfo(handle_.get(), which, &value);
    return value;
  }

  template <class Perform>
  Headers retry(Perform perform) {
    for (int retries = 0;; ++retries) {
      const CURLcode code = perform();
      const long status = number(CURLINFO_RESPONSE_CODE);
      if (code == CURLE_OK && status == 200) return headers();
      const bool answered = code == CURLE_OK || code == CURLE_HTTP_RETURNED_ERROR;
      if (retries < kRetries &&
          (answered ? is_passing(status) : code == CURLE_OPERATION_TIMEDOUT)) {
        std::this_thread::sleep_for(std::chrono::seconds(1 << retries));
        continue;
      }
      if (!answered) fail(cause_[0] != 0 ? cause_ : curl_easy_strerror(code));
      throw HttpError(
          message(absl::StrCat("the server answered with the status ", status, ".",
                               is_passing(status) ? " It is busy or down: try again later." : "")),
          status);
    }
  }

  Headers headers() const {
    Headers all;
    for (int answer = 0; answer <= number(CURLINFO_REDIRECT_COUNT); ++answer) {
      all.erase("content-length");
      for (curl_header* header = nullptr;
           (header = curl_easy_nextheader(handle_.get(), CURLH_HEADER, answer, header)) !=
           nullptr;) {
        all.emplace(absl::AsciiStrToLower(header->name), header->value);
      }
    }
    return all;
  }

  std::string url_;
  char cause_[CURL_ERROR_SIZE] = {};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

Headers http_head(const std::string& url) { return Request(url).head(); }

Headers http_get(const std::string& url, const std::filesystem::path& file) {
  return Request(url).get(file);
}

}  // namespace examples
