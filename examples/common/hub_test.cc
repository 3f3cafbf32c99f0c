// The hub's client, against a server of the test's own on the loopback interface.
#include "lamina/examples/common/hub.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "absl/strings/str_cat.h"
#include "lamina/examples/common/testing.h"
#include "lamina/examples/common/text_file.h"

namespace examples {
namespace {

namespace fs = std::filesystem;

constexpr char kCommit[] = "0123456789abcdef0123456789abcdef01234567";

// The status, any headers, and the body.
struct Reply {
  int status;
  std::string headers;
  std::string body;
};

Reply whole(const std::string& body) {
  return {200, absl::StrCat("Content-Length: ", body.size(), "\r\n"), body};
}

// It has one model, a/b. Unless a test says otherwise, each file holds its own address.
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

  void serve(const std::string& file, const Reply& to_head, const Reply& to_get) {
    const std::lock_guard lock(mutex_);
    replies_[file] = {to_head, to_get};
  }
  void serve(const std::string& file, const Reply& reply) { serve(file, reply, reply); }

  // Downloading the weights must fail for this cause, and leave nothing of them in the cache.
  void expect_refusal(const std::string& cause) {
    EXPECT_TRUE(fails_with(cause, [] { model_folder("a/b", {"config", "weights"}); }));
    for (const auto& entry : fs::recursive_directory_iterator(home_)) {
      EXPECT_TRUE(entry.is_directory() || entry.path() == snapshot_ / "config") << entry;
    }
  }

  const fs::path home_ = test_folder();
  const fs::path snapshot_ = home_ / "hub/models--a--b/snapshots" / kCommit;
  std::atomic<int> requests_ = 0;

 private:
  void answer(int client) {
    std::string request;
    for (char c = 0; !request.ends_with("\r\n\r\n") && read(client, &c, 1) == 1;) request += c;
    ++requests_;
    const size_t start = request.find('/');
    const std::string path = request.substr(start, request.find(' ', start) - start);
    const bool head = request.starts_with("HEAD");
    const std::lock_guard lock(mutex_);
    Reply chosen = path.starts_with("/a/b/") ? whole(path) : Reply{404};
    if (const auto found = replies_.find(fs::path(path).filename()); found != replies_.end()) {
      chosen = head ? found->second.first : found->second.second;
    }
    const std::string reply = absl::StrCat(
        "HTTP/1.1 ", chosen.status, " Reason\r\nConnection: close\r\nX-Repo-Commit: ", kCommit,
        "\r\n", chosen.headers, "\r\n", head ? "" : chosen.body);
    send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  const int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::thread server_;
  std::mutex mutex_;
  std::map<std::string, std::pair<Reply, Reply>> replies_;
};

TEST_F(Hub, DownloadsOneCommitOnce) {
  ASSERT_EQ(model_folder("a/b", {"config", "weights"}), snapshot_);
  EXPECT_EQ(read_file(snapshot_ / "weights"), "/a/b/resolve/" + std::string(kCommit) + "/weights");
  EXPECT_EQ(read_file(home_ / "hub/models--a--b/refs/main"), kCommit);
  requests_ = 0;
  EXPECT_EQ(model_folder("a/b", {"config", "weights"}), snapshot_);
  EXPECT_EQ(requests_, 0);
}

TEST_F(Hub, KeepsNoPartOfADownloadThatIsCutShort) {
  const Reply unsized = {200, "", "1234"};
  serve("weights", {200, "Content-Length: 9\r\n", "1234"});
  expect_refusal("5 bytes");
  serve("weights", whole("123456789"), unsized);
  expect_refusal("cut short. 4 bytes came, and it has 9");
  serve("weights", unsized);
  expect_refusal("gives no length");
  serve("blob", unsized);
  serve("weights", {302, "Location: /blob\r\nX-Linked-Size: 9\r\nContent-Length: 4\r\n", "gone"});
  expect_refusal("cut short. 4 bytes came, and it has 9");
  serve("weights", {302, "Location: /blob\r\nContent-Length: 4\r\n", "gone"});
  expect_refusal("gives no length");
  serve("weights", {206, "Content-Length: 4\r\n", "6789"});
  expect_refusal("the status 206");

  serve("weights", {302, "Location: /blob\r\nX-Linked-Size: 4\r\nContent-Length: 0\r\n"});
  EXPECT_EQ(read_file(model_folder("a/b", {"config", "weights"}) / "weights"), "1234");
}

TEST_F(Hub, SaysThatTheServerIsDownAfterThreeTries) {
  serve("weights", whole("down"), {503, "Content-Length: 4\r\n", "down"});
  expect_refusal("the status 503. It is busy or down");
  // The commit, a HEAD and a GET of the other file, and this one's HEAD.
  EXPECT_EQ(requests_, 4 + 3);
}

TEST_F(Hub, IsNotAffectedByTheSettingsOfTheProgramCurl) {
  write_file(home_ / ".curlrc", "continue-at = -\nrange = 2-\n");
  setenv("CURL_HOME", home_.c_str(), 1);
  serve("weights", whole("123456789"));
  EXPECT_EQ(read_file(model_folder("a/b", {"weights"}) / "weights"), "123456789");
  unsetenv("CURL_HOME");
}

TEST_F(Hub, DownloadsShardsIfThereIsNoOneFile) {
  const std::string index = std::string(kWeights) + ".index.json";
  serve(kWeights, {404});
  serve(index, whole(R"({"weight_map": {"a": "one", "b": "two", "c": "one"}})"));
  serve("two", whole("2"));
  ASSERT_EQ(weights_in(model_folder("a/b", {"config", kWeights})), snapshot_ / index);
  EXPECT_EQ(read_file(snapshot_ / "two"), "2");
  fs::remove(snapshot_ / "one");
  EXPECT_TRUE(fails_with("has no one", [&] { model_folder(snapshot_, {kWeights}); }));

  fs::remove_all(snapshot_);
  serve(index, whole(R"({"weight_map": {"a": "../one"}})"));
  EXPECT_TRUE(fails_with("cannot be on the hub", [] {
    model_folder("a/b", {"config", kWeights});
  }));
  EXPECT_FALSE(fs::exists(snapshot_ / "../one"));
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

}  // namespace
}  // namespace examples
