// The hub's client, against a server of the test's own on the loopback interface.
#include "lamina/examples/common/hub.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "lamina/examples/common/json_file.h"
#include "lamina/examples/common/testing.h"
#include "lamina/examples/common/text_file.h"

namespace examples {
namespace {

namespace fs = std::filesystem;

constexpr char kCommit[] = "0123456789abcdef0123456789abcdef01234567";

// It has one model, a/b, whose files each hold their own address.
class Hub : public testing::Test {
 protected:
  void SetUp() override {
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* general = reinterpret_cast<sockaddr*>(&address);
    ASSERT_EQ(
        bind(socket_, general, size) | listen(socket_, 4) | getsockname(socket_, general, &size),
        0);
    server_ = std::thread([this] {
      for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
        answer(client);
      }
    });
    setenv("HF_ENDPOINT", ("http://127.0.0.1:" + std::to_string(ntohs(address.sin_port))).c_str(),
           1);
    setenv("no_proxy", "127.0.0.1", 1);
    setenv("HF_HOME", home_.c_str(), 1);
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE"})
      unsetenv(name);
  }

  void TearDown() override {
    shutdown(socket_, SHUT_RDWR);
    if (server_.joinable()) server_.join();
    close(socket_);
  }

  const fs::path home_ = test_folder();
  const fs::path snapshot_ = home_ / "hub/models--a--b/snapshots" / kCommit;
  std::atomic<int> requests_ = 0;
  std::atomic<bool> cuts_weights_ = false;

 private:
  void answer(int client) {
    std::string request;
    for (char c = 0; !request.ends_with("\r\n\r\n") && read(client, &c, 1) == 1;) request += c;
    ++requests_;
    const size_t start = request.find('/');
    const std::string path = request.substr(start, request.find(' ', start) - start);
    const bool cuts = cuts_weights_ && path.ends_with("weights");
    const std::string reply =
        (path.starts_with("/a/b/") ? "HTTP/1.1 200 OK" : "HTTP/1.1 404 Not Found") +
        ("\r\nConnection: close\r\nX-Repo-Commit: " + std::string(kCommit)) +
        "\r\nContent-Length: " + std::to_string(path.size() + (cuts ? 9 : 0)) + "\r\n\r\n" +
        (request.starts_with("HEAD") ? "" : path);
    send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  const int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::thread server_;
};

TEST_F(Hub, DownloadsOneCommitOnce) {
  ASSERT_EQ(model_folder("a/b", {"config", "weights"}), snapshot_);
  EXPECT_EQ(read_file(snapshot_ / "weights"), "/a/b/resolve/" + std::string(kCommit) + "/weights");
  EXPECT_EQ(read_file(home_ / "hub/models--a--b/refs/main"), kCommit);
  requests_ = 0;
  EXPECT_EQ(model_folder("a/b", {"config", "weights"}), snapshot_);
  EXPECT_EQ(requests_, 0);
}

TEST_F(Hub, KeepsNoPartOfABrokenDownload) {
  cuts_weights_ = true;
  EXPECT_TRUE(fails_with("cannot download", [] { model_folder("a/b", {"config", "weights"}); }));
  for (const auto& entry : fs::recursive_directory_iterator(home_)) {
    EXPECT_TRUE(entry.is_directory() || entry.path() == snapshot_ / "config") << entry;
  }
  cuts_weights_ = false;
  EXPECT_TRUE(fs::exists(model_folder("a/b", {"config", "weights"}) / "weights"));
}

TEST_F(Hub, SaysWhatIsWrongWithAName) {
  EXPECT_TRUE(fails_with("no folder a/typo", [] { model_folder("a/typo", {"config"}); }));
  EXPECT_TRUE(fs::is_empty(home_ / "hub"));
  requests_ = 0;
  for (const char* name :
       {"", "a/b/c", "./absent", "/absent", "a/..", "a b", "a/b?x", "-o", "a--b"}) {
    EXPECT_TRUE(fails_with("neither a folder", [&] { model_folder(name, {"config"}); })) << name;
  }
  EXPECT_TRUE(fails_with("has no config", [&] { model_folder(home_, {"config"}); }));
  write_file(home_ / "config", "");
  EXPECT_EQ(model_folder(home_, {"config"}), home_);
  EXPECT_TRUE(fails_with("is a file", [&] { model_folder(home_ / "config", {"config"}); }));
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_TRUE(fails_with("HF_HUB_OFFLINE", [] { model_folder("a/b", {"config"}); }));
  EXPECT_EQ(requests_, 0);
}

TEST(JsonFile, ReadsSettingsAndNamesTheBadOne) {
  const fs::path path = test_folder() / "config.json";
  write_file(path, "\uFEFF{\"a\": {\"b\": [1, 2.5]},\r\n \"n\": 3, \"m\": -3, \"none\": null}");
  const JsonFile file(path);
  EXPECT_EQ(file.numbers("a/b", 2), (std::vector{1.0, 2.5}));
  EXPECT_EQ(file.count("n") + file.count("none", 4) + file.count("n/x", 5), 12);
  EXPECT_TRUE(fails_with("config.json: m must be a whole number", [&] { file.count("m"); }));
  EXPECT_TRUE(fails_with("a/c is missing", [&] { file.text("a/c"); }));
  EXPECT_TRUE(fails_with("a list of 3", [&] { file.numbers("a/b", 3); }));
  write_file(path, std::string("\xFF\xFE{\0\"\0\x3D\xD8\x00\xDE\"\0:\0"
                               "7\0}\0",
                               18));
  EXPECT_EQ(JsonFile(path).count("\U0001F600"), 7);
  write_file(path, "{\"n\": ");
  EXPECT_TRUE(fails_with("it is not JSON", [&] { JsonFile{path}; }));
}

}  // namespace
}  // namespace examples
