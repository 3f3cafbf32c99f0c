// Requests over HTTP and HTTPS, by libcurl.
//
// They follow redirects and the usual variables for proxies. CURL_CA_BUNDLE or SSL_CERT_FILE, and
// SSL_CERT_DIR, name the certificates to trust. A passing failure is tried twice more.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>

namespace examples {

// The answer's status was not 200.
struct HttpError : std::runtime_error {
  HttpError(const std::string& message, int64_t status)
      : std::runtime_error(message), status(status) {}

  int64_t status;
};

// By their names in lower case. Those of redirects are there too, except for a Content-Length.
using Headers = std::map<std::string, std::string>;

// Both throw HttpError, or std::runtime_error if the transfer or the file fails.
Headers http_head(const std::string& url);
// Writes the body to `file`. On a terminal, it shows its progress.
Headers http_get(const std::string& url, const std::filesystem::path& file);

}  // namespace examples
