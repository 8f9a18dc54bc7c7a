// Where the run is, in time and in the sources, and the faults that are reported from there.
#ifndef CONVLOOM_AUDIT_STATE_HPP
#define CONVLOOM_AUDIT_STATE_HPP

#include <unistd.h>

#include <cstdint>
#include <vector>

#include "../instrumentation/scopes.hpp"
#include "log.hpp"

namespace convloom {
namespace audit {

StackFrame* innermost = nullptr;
bool sampled = true;  // false during a quick iteration
int loop_number = 0;  // of the running pipelined loop, among those of all processes
int arms = 0;
Site site;
Flag worked;

bool is_quick() { return !sampled; }

bool call_quickly(bool (*run)(void*), void* body) {
  sampled = false;
  const bool breaks = run(body);
  sampled = true;
  return breaks;
}

constexpr int kNoProcess = -1;

struct RunState {
  int process = kNoProcess;
  int loop = 0;                   // the position of the pipelined loop that is running, or 0
  int interval = 1;               // that loop's II
  Count step = 0;                 // of this process: its iterations, and its beats outside pipelined loops
  Count epoch = 1;               // numbers each iteration, and each stretch of code between two
  Count loop_epoch = 0;          // of the running loop's first iteration
  std::uint32_t run = 1;          // grows with each run of an outermost dataflow region
  Count iteration = 0;            // numbers those of all pipelined loops
} now;

// Grows whenever a beat moves. A run in which it stands still is in an endless loop.
volatile unsigned progress = 0;

template <typename T>
void raise_to(T& maximum, T value) {
  if (value > maximum) maximum = value;
}

// The positions of the statements that are running, from the innermost out.
struct CallStack {
  CallStack() {
    for (const StackFrame* frame = innermost; frame && count < kMaxDepth; frame = frame->caller) {
      positions[count++] = frame->statement / kNestings;
    }
  }

  std::vector<int> kept() const { return std::vector<int>(positions, positions + count); }

  static constexpr int kMaxDepth = 24;
  int positions[kMaxDepth];
  int count = 0;
};

inline int current_position() { return innermost ? innermost->statement / kNestings : 0; }

inline std::uint64_t key_of(const StackFrame* frame) {
  constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15;
  std::uint64_t key = arms;
  for (; frame; frame = frame->caller) {
    const unsigned statement = frame->statement;
    key = ((key ^ key >> 29) + statement) * kMixer;
    for (unsigned i = 0; i < statement % kNestings; ++i) key = (key + frame->counters[i]) * kMixer;
  }
  return key;
}

// Names the copy of the running statement, after inlining and unrolling. An operation that comes again under
// one name within an epoch is further hardware, and its key is kNextCopy further on.
inline std::uint64_t instance_key() { return key_of(innermost); }

constexpr std::uint64_t kNextCopy = 0xD1B54A32D192ED02;

// Allocates nothing, so a signal handler may call it.
void log_fault(const char* kind, long long value, long long limit) {
  const CallStack call_stack;
  Record("fault").word("kind", kind).number("process", now.process).number("value", value).number("limit", limit)
      .list("call_stack", call_stack.positions, call_stack.count);
}

// Once for each statement of each process. A quick iteration has no call stack, and leaves it to a second run.
__attribute__((noinline, cold)) void fault(const char* kind, long long value = 0, long long limit = 0) {
  if (!sampled) return suspect(true);
  struct Seen {
    const char* kind;
    int process, position;
  };
  static std::vector<Seen> seen;
  for (const Seen& one : seen) {
    if (one.position == current_position() && one.process == now.process && one.kind == kind) return;
  }
  seen.push_back({kind, now.process, current_position()});
  log_fault(kind, value, limit);
}

void log_revisits();

// For a fault after which nothing that the run counted would be true.
[[noreturn]] __attribute__((noinline, cold)) void fatal(const char* kind, long long value = 0, long long limit = 0) {
  log_fault(kind, value, limit);
  if (!sampled) suspect(true);
  log_revisits();
  _exit(0);
}

}  // namespace audit
}  // namespace convloom

#endif
