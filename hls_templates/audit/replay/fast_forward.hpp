// Skips the cycles of a replay that only repeat earlier ones. If the simulator is in a state that it was in before,
// and the trace goes on as it has since then, the same cycles follow. So the outcome is exact, and a frame
// of a thousand like rows costs little more than a few.
#ifndef CONVLOOM_AUDIT_FAST_FORWARD_HPP
#define CONVLOOM_AUDIT_FAST_FORWARD_HPP

#include <array>

#include "trace.hpp"

namespace convloom {

class FastForward {
 public:
  FastForward(std::vector<Channel>& channels, std::vector<Process>& processes)
      : channels_(channels), processes_(processes) {}

  // No skip crosses the end of a frame.
  void forget() { has_mark_ = false, window_ = kFirstWindow, waited_ = 0; }

  // Between two cycles. It moves every process and channel on, but none of their times, and returns by how many cycles.
  Time skip(Time now, Time skipped) {
    if (++waited_ == window_) {  // Brent's cycle detection, which finds a period of any length
      mark(now, skipped);
      window_ *= 2;
      return 0;
    }
    if (!has_mark_ || !is_as_marked(now)) return 0;
    const long long times = times_that_follow();
    if (times > 0) move_on(times);
    return times * (now + skipped - marked_at_);
  }

 private:
  static constexpr long long kFirstWindow = 8;

  // Of one end of one process, since the mark.
  struct Stride {
    Endpoint* end;
    const Process* process;
    long long first_beat;
    Time first_step;
    long long unlike;  // the last beat at which the trace did not repeat

    long long beats() const { return end->frame * end->steps.length + end->beat - first_beat; }
    Time steps() const { return process->step - first_step; }
  };

  // All that decides the next cycles, apart from the trace. It stops when `take` returns false.
  template <typename Take>
  bool describe(Time now, Take take) const {
    for (const Channel& channel : channels_) {
      if (!channel.is_port() && !take(channel.held())) return false;
    }
    for (const Process& process : processes_) {
      const Time clock = std::min(now, process.frozen_since) - process.frozen_cycles;
      const auto from = [](Time time, Time origin) { return time == kNever ? kNever : std::max(time - origin, 0LL); };
      if (!(take(from(process.wake, now)) && take(from(process.issue_at, clock)) && take(process.awaited) &&
            take(process.frozen_since == kNever) && take(process.in_flight.size()))) {
        return false;
      }
      for (const auto& write : process.in_flight) {
        if (!(take(write.first - clock) && take(write.second))) return false;
      }
    }
    return true;
  }

  void mark(Time now, Time skipped) {
    state_.clear();
    describe(now, [this](long long number) { return state_.push_back(number), true; });
    strides_.clear();
    for (Process& process : processes_) {
      for (Endpoint& end : process.ends) {
        strides_.push_back({&end, &process, end.frame * end.steps.length + end.beat, process.step, end.beat});
      }
    }
    marked_at_ = now + skipped;
    has_mark_ = true;
  }

  bool is_as_marked(Time now) const {
    auto marked = state_.begin();
    return describe(now, [&marked](long long number) { return number == *marked++; });
  }

  long long times_that_follow() {
    long long max_times = kNever;
    for (const Stride& stride : strides_) {
      const Endpoint& end = *stride.end;
      const long long beats = stride.beats();
      if (beats > end.beat) return 0;
      if (beats > 0) {
        const long long beats_left = end.steps.length - 1 - std::max(end.beat, channels_[end.channel].in_frame);
        max_times = std::min(max_times, beats_left / beats);
        if (max_times == 0 || !repeats_at(stride, stride.unlike)) return 0;
      } else if (stride.steps() > 0 && end.next != kNever) {
        max_times = std::min(max_times, (end.next - 1 - stride.process->step) / stride.steps());
      }
    }
    // In growing stretches, so that a long look at one end is not wasted on another's early change.
    long long sure = -1;
    while (max_times != kNever && sure < max_times) {
      const long long tried = std::min(2 * sure + 3, max_times);
      for (Stride& stride : strides_) {
        if (stride.beats() <= 0) continue;
        max_times = std::min(max_times, times_alike(stride, sure, std::min(tried, max_times), max_times));
      }
      sure = std::min(tried, max_times);
    }
    return std::max(sure, 0LL);
  }

  static bool repeats_at(const Stride& stride, long long beat) {
    const Series& steps = stride.end->steps;
    const long long later = beat + stride.beats();
    return beat > stride.end->beat || Cursor(steps, later).step(steps) - Cursor(steps, beat).step(steps) == stride.steps();
  }

  // All that the gaps depend on, between one block's steps and those a fixed number of beats later.
  using Form = std::array<Time, 5>;
  static Form form_of(const Series& steps, std::size_t earlier, std::size_t later) {
    const Time origin = steps.starts[earlier];
    return {steps.kinds[earlier], steps.kinds[later], steps.kinds[later + 1], steps.starts[later] - origin,
            steps.starts[later + 1] - origin};
  }

  // How often the end repeats, if fewer than `tried` times, and otherwise `most`. It does so `sure` times.
  static long long times_alike(Stride& stride, long long sure, long long tried, long long max_times) {
    const Series& steps = stride.end->steps;
    const long long beats = stride.beats(), first = stride.end->beat - beats;
    const Time gap = stride.steps();
    long long beat = first + std::max(sure, 0LL) * beats;
    const long long last = first + tried * beats, width = steps.width;
    Form alike = {-1}, current = alike;  // the last block of `earlier` that was compared whole, and the one in hand
    for (Cursor earlier(steps, beat), later(steps, beat + beats); beat <= last; ++beat) {
      while (earlier.within == 0 && beat + width <= last) {
        if (current[0] >= 0) alike = current;
        current = form_of(steps, earlier.block, later.block);
        if (current != alike) break;
        beat += width, ++earlier.block, ++later.block;
      }
      if (later.step(steps) - earlier.step(steps) != gap) {
        stride.unlike = beat;
        return std::max(beat - first - 1, 0LL) / beats;
      }
      earlier.advance(steps);
      later.advance(steps);
    }
    return max_times;
  }

  void move_on(long long times) {
    auto stride = strides_.begin();
    for (Process& process : processes_) {
      const Time steps = process.ends.empty() ? 0 : times * stride->steps();
      for (Endpoint& end : process.ends) {
        const long long beats = times * (stride++)->beats();
        if (beats == 0) continue;
        end.beat += beats;
        end.cursor = Cursor(end.steps, end.beat);
        end.next += steps;
        Channel& channel = channels_[end.channel];
        if (end.is_write || channel.is_port()) channel.in_frame += beats;
      }
      process.step += steps;
    }
  }

  std::vector<Channel>& channels_;
  std::vector<Process>& processes_;
  bool has_mark_ = false;
  long long window_ = kFirstWindow, waited_ = 0;
  Time marked_at_ = 0;
  std::vector<long long> state_;
  std::vector<Stride> strides_;
};

}  // namespace convloom

#endif
