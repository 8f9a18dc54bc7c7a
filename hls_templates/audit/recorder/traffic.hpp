// Who moves each beat of a stream or a port, and in which step. The replay works from these steps.
#ifndef CONVLOOM_AUDIT_TRAFFIC_HPP
#define CONVLOOM_AUDIT_TRAFFIC_HPP

#include <deque>
#include <vector>

#include "limits.hpp"
#include "series.hpp"

namespace convloom {
namespace audit {

// One process's reads of a channel, or its writes.
struct Endpoint {
  int process;
  bool is_write;
  std::vector<int> call_stack;  // of its first sampled access
  bool is_located = false;
  Series steps;
  std::vector<Count> bursts, first_words;  // of a port: the step at which each burst starts, and its address
  Count epoch = 0;
  int at_once = 0, max_at_once = 1;
  std::vector<int> second_call_stack;  // of the first access that was not alone in its iteration
};

class Traffic {
 public:
  // Before the burst's first access is counted.
  void start_burst(bool is_write, long word) {
    Endpoint& end = find(is_write);
    end.bursts.push_back(now.step);
    end.first_words.push_back(word);
  }

  // Outside a pipelined loop, an access takes a step of its own.
  AUDIT_INLINE void count(bool is_write, int bytes) {
    Endpoint& end = find(is_write);
    watchdog.spend(bytes);
    end.steps.add(now.loop ? now.step : now.step++);
    progress = progress + 1;
    end.at_once = end.epoch == now.epoch && now.loop ? end.at_once + 1 : 1;
    end.epoch = now.epoch;
    raise_to(end.max_at_once, end.at_once);
    if (sampled) return locate(end);
    mark_work();
    if (end.at_once > 1) suspect(end.second_call_stack.empty());
  }

  void log(int channel) {
    for (Endpoint& end : ends_) {
      Record record("end");
      end.steps.log(record);
      record.number("channel", channel).number("process", end.process).number("is_write", end.is_write)
          .series("bursts", end.bursts).series("first_words", end.first_words).number("max_at_once", end.max_at_once)
          .list("call_stack", end.call_stack).list("second_call_stack", end.second_call_stack);
    }
  }

 private:
  __attribute__((noinline)) static void locate(Endpoint& end) {
    if (!end.is_located) end.call_stack = CallStack().kept();
    end.is_located = true;
    if (end.at_once > 1 && end.second_call_stack.empty()) end.second_call_stack = CallStack().kept();
  }

  Endpoint& find(bool is_write) {
    Endpoint*& last = last_[is_write];
    if (!last || last->process != now.process) last = &search(is_write);
    return *last;
  }

  __attribute__((noinline)) Endpoint& search(bool is_write) {
    for (Endpoint& end : ends_) {
      if (end.process == now.process && end.is_write == is_write) return end;
    }
    ends_.push_back({now.process, is_write, CallStack().kept()});
    return ends_.back();
  }

  std::deque<Endpoint> ends_;  // which never move
  Endpoint* last_[2] = {nullptr, nullptr};  // by is_write
};

}  // namespace audit
}  // namespace convloom

#endif
