#include "lamina/compiler/fusion/memory_plan.h"

#include <map>

namespace lamina::internal::fusion {
namespace {

// Past this many gaps, a search takes the best so far.
constexpr int kLongestSearch = 64;

class Arena {
 public:
  // From the smallest gap that is large enough, or else the end.
  int64_t take(int64_t bytes) {
    auto best = gaps_.end();
    int looked = 0;
    for (auto gap = gaps_.begin(); gap != gaps_.end() && ++looked <= kLongestSearch; ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      const int64_t start = end_;
      end_ = SymInt(end_) + bytes;
      size_ = std::max(size_, end_);
      return start;
    }
    const auto [start, length] = *best;
    gaps_.erase(best);
    if (length > bytes) gaps_[start + bytes] = length - bytes;
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    if (const auto after = gaps_.find(start + bytes); after != gaps_.end()) {
      bytes += after->second;
      gaps_.erase(after);
    }
    if (auto before = gaps_.lower_bound(start); before != gaps_.begin()) {
      --before;
      if (before->first + before->second == start) {
        start = before->first;
        bytes += before->second;
        gaps_.erase(before);
      }
    }
    if (start + bytes == end_) {
      end_ = start;
    } else {
      gaps_[start] = bytes;
    }
  }

  int64_t size() const { return size_; }

 private:
  // Their lengths, by their starts.
  std::map<int64_t, int64_t> gaps_;
  int64_t end_ = 0;
  int64_t size_ = 0;
};

void for_each_buffer(const Step& step, const auto& visit) {
  for (const std::vector<BufferView>* views : {&step.outputs, &step.inputs}) {
    for (const BufferView& view : *views) {
      if (view.buffer != kNone) visit(view.buffer);
    }
  }
}

}  // namespace

SymInt room_for(SymInt bytes) {
  constexpr auto kLine = static_cast<int64_t>(kAlignment);
  // A processor takes a load for one that follows a recent store if their addresses agree in the
  // low 12 bits. Seven lines keep the same rows of neighbouring grids well apart in those.
  const int64_t gap = hinted(bytes) >= 4096 ? 7 * kLine : (identical(bytes, 0) ? kLine : 0);
  return floordiv(bytes + kLine - 1, kLine) * kLine + gap;
}

Liveness liveness_of(const Schedule& schedule) {
  Liveness liveness(schedule.buffers.size());
  for (size_t s = 0; s < schedule.steps.size(); ++s)
    for_each_buffer(schedule.steps[s], [&](int buffer) { liveness.use(buffer, s); });
  for (const BufferView& result : schedule.results) liveness.use(result.buffer, Liveness::kForEver);
  return liveness;
}

void plan_memory(Schedule& schedule) {
  const Liveness liveness = liveness_of(schedule);
  for (size_t s = 0; s < schedule.steps.size(); ++s) {
    std::vector<int>& dying = schedule.steps[s].dying;
    for_each_buffer(schedule.steps[s], [&](int buffer) {
      if (liveness.dies_at(buffer, s) && schedule.buffers[buffer].home >= Buffer::kArena &&
          std::count(dying.begin(), dying.end(), buffer) == 0) {
        dying.push_back(buffer);
      }
    });
  }
  Arena arena;
  std::vector<bool> is_placed(schedule.buffers.size());
  for (const Step& step : schedule.steps) {
    for (const BufferView& output : step.outputs) {
      Buffer& buffer = schedule.buffers[output.buffer];
      if (buffer.home == Buffer::kArena && !is_placed[output.buffer])
        buffer.position = arena.take(room_for(bytes_of(buffer.type)));
      is_placed[output.buffer] = true;
    }
    for (const int dying : step.dying) {
      const Buffer& buffer = schedule.buffers[dying];
      if (buffer.home == Buffer::kArena)
        arena.give_back(buffer.position, room_for(bytes_of(buffer.type)));
    }
  }
  schedule.arena_bytes = arena.size();
}

}  // namespace lamina::internal::fusion
