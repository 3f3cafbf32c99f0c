#include "lamina/dispatch/profiler.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <string_view>
#include <thread>

#include "absl/strings/str_format.h"
#include "lamina/core/base/error.h"
#include "lamina/dispatch/profile.h"

namespace lamina {
namespace internal {

using Clock = std::chrono::steady_clock;

struct Recording {
  struct Total {
    int64_t calls = 0;
    Clock::duration own{};
  };
  using Totals = std::map<std::string, Total, std::less<>>;

  struct Event {
    Totals::iterator total;
    Clock::time_point start;
    std::optional<Clock::duration> duration;
    Clock::duration nested{};
  };

  Recording* older = open_recording;
  std::thread::id thread = std::this_thread::get_id();
  Clock::time_point opened = Clock::now();
  std::optional<Clock::time_point> closed;
  Totals totals;
  std::deque<Event> events;
  // The open spans. Spans nest, so this is empty when one that began before the recording ends.
  std::vector<Event*> running;

  void begin(std::string_view name) {
    auto total = totals.find(name);
    if (total == totals.end()) total = totals.emplace(name, Total{}).first;
    running.push_back(&events.emplace_back(Event{total}));
    running.back()->start = Clock::now();
  }

  void end(Clock::time_point now) {
    if (running.empty()) return;
    Event& event = *running.back();
    running.pop_back();
    event.duration = now - event.start;
    event.total->second.calls += 1;
    event.total->second.own += *event.duration - event.nested;
    if (!running.empty()) running.back()->nested += *event.duration;
  }

  void close() {
    if (closed) return;
    closed = Clock::now();
    while (!running.empty()) end(*closed);
    for (Recording** link = &open_recording; *link != nullptr; link = &(*link)->older) {
      if (*link != this) continue;
      *link = older;
      break;
    }
  }
};

void Timed::begin(const char* name) {
  for (Recording* open = open_recording; open != nullptr; open = open->older) open->begin(name);
}

void Timed::end() noexcept {
  const Clock::time_point now = Clock::now();
  for (Recording* open = open_recording; open != nullptr; open = open->older) open->end(now);
}

}  // namespace internal

namespace {

double seconds(internal::Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

std::string json_escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < 0x20) {
      absl::StrAppendFormat(&escaped, "\\u%04x", c);
    } else {
      if (c == '"' || c == '\\') escaped += '\\';
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace

Profiler::Profiler() : recording_(std::make_unique<internal::Recording>()) {
  internal::open_recording = recording_.get();
}

Profiler::~Profiler() {
  if (!recording_->closed && recording_->thread != std::this_thread::get_id()) {
    std::ignore = recording_.release();  // Leaked: its own thread may be writing to it.
    return;
  }
  recording_->close();
}

void Profiler::stop() {
  if (!recording_->closed && recording_->thread != std::this_thread::get_id()) {
    internal::fail("Profiler::stop: only the thread that made a profiler can stop it");
  }
  recording_->close();
}

std::vector<Profiler::Entry> Profiler::entries() const {
  std::vector<Entry> entries;
  for (const auto& [name, total] : recording_->totals) {
    if (total.calls > 0) entries.push_back({name, total.calls, seconds(total.own)});
  }
  std::stable_sort(entries.begin(), entries.end(),
                   [](const Entry& a, const Entry& b) { return a.seconds > b.seconds; });
  return entries;
}

std::string Profiler::table() const {
  const double elapsed =
      seconds(recording_->closed.value_or(internal::Clock::now()) - recording_->opened);
  const auto share = [&](double time) { return elapsed > 0 ? 100 * time / elapsed : 0; };
  std::string table =
      absl::StrFormat("%12s %7s %9s %12s  %s\n", "total us", "share", "calls", "us a call", "name");
  double outside = elapsed;
  for (const Entry& entry : entries()) {
    absl::StrAppendFormat(&table, "%12.1f %6.1f%% %9d %12.2f  %s\n", 1e6 * entry.seconds,
                          share(entry.seconds), entry.calls,
                          1e6 * entry.seconds / static_cast<double>(entry.calls), entry.name);
    outside -= entry.seconds;
  }
  absl::StrAppendFormat(&table, "%12.1f %6.1f%% %9s %12s  (outside kernels)\n", 1e6 * outside,
                        share(outside), "", "");
  return table;
}

std::string Profiler::chrome_trace() const {
  std::string json = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const char* separator = "\n";
  for (const internal::Recording::Event& event : recording_->events) {
    if (!event.duration) continue;
    absl::StrAppendFormat(&json, R"(%s{"name":"%s","ph":"X","pid":0,"tid":0,"ts":%.3f,"dur":%.3f})",
                          separator, json_escaped(event.total->first),
                          1e6 * seconds(event.start - recording_->opened),
                          1e6 * seconds(*event.duration));
    separator = ",\n";
  }
  return json + "\n]}\n";
}

}  // namespace lamina
