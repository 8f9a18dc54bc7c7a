// Loops: what advances the step of a process.
#ifndef CONVLOOM_AUDIT_LOOPS_HPP
#define CONVLOOM_AUDIT_LOOPS_HPP

#include <vector>

#include "arithmetic.hpp"
#include "sample.hpp"

namespace convloom {
namespace audit {

// A loop of one process.
struct Loop {
  int process, position;
  bool is_pipelined;
  int interval = 1;
  bool flushes = true;
  unsigned latest_ticks = 0;
  int adder_bits = 0;
  int max_multiplies = 0, max_sampled_multiplies = 0;  // of one iteration
  long trips = 0;
  Sample sample;
  bool is_marked = true, holds_loops = false;
  std::vector<Count> entries;  // of a pipelined loop: the step at which each begins, and ends
};

std::vector<Loop> loops;
int open_iterations = 0;   // a loop within a pipelined one is unrolled, whatever its own pragma says
int rolled_loop = -1;      // the innermost that is running
int loose_adder_bits = 0;  // the most between two iterations

// A function that is called twice has its loops twice.
int find_loop(int position, bool is_pipelined) {
  static std::unordered_map<std::uint64_t, int> numbers;  // from 1
  if (rolled_loop >= 0) loops[rolled_loop].holds_loops = true;
  int& number = numbers[(key_of(innermost->caller) + now.process) * kNextCopy + position];
  if (number == 0) {
    loops.push_back({now.process, position, is_pipelined});
    number = loops.size();
  }
  return number - 1;
}

inline Loop& running_loop() { return loops[loop_number - 1]; }

inline void next_epoch(int& max_adder_bits) {
  raise_to(max_adder_bits, adder_bits);
  adder_bits = multiplies = 0;
  ++now.epoch;
}

// For a declaration within an iteration: only its call stack tells it from others.
void sample_whole_loop() {
  if (!sampled) suspect(true);
  if (sampled && now.loop) running_loop().sample.extend(0, ~Count());
}

Pipeline::Pipeline(int position) {
  if (open_iterations > 0) return;
  loop_number = find_loop(position, true) + 1;
  running_loop().entries.push_back(now.step);
  std::swap(latest_ticks, running_loop().latest_ticks);
  now.loop_epoch = now.epoch + 1;
  running_loop().sample.enter();
}

Pipeline::~Pipeline() {
  if (open_iterations > 0) return;
  running_loop().entries.push_back(now.step);
  std::swap(latest_ticks, running_loop().latest_ticks);
  running_loop().sample.leave();
  loop_number = 0;
}

Iteration::Iteration(int interval, bool flushes, bool can_be_quick) {
  if (open_iterations++ > 0) return;
  next_epoch(loose_adder_bits);
  Loop& loop = running_loop();
  now.loop = loop.position;
  now.interval = loop.interval = interval;
  loop.flushes = flushes;
  ++now.iteration;
  starts_quickly = can_be_quick && !loop.sample.takes(loop.trips, now.step - loop.entries.back());
  ++loop.trips;
}

Iteration::~Iteration() {
  if (--open_iterations > 0) return;
  Loop& loop = running_loop();
  if (!starts_quickly) raise_to(loop.max_sampled_multiplies, multiplies);
  if (multiplies > loop.max_sampled_multiplies) loop.sample.extend(loop.trips);
  raise_to(loop.max_multiplies, multiplies);
  next_epoch(loop.adder_bits);
  now.loop = 0;
  ++now.step;
}

RolledIteration::RolledIteration(int position, bool is_marked) : outer_loop(rolled_loop) {
  if (open_iterations > 0) return;
  next_epoch(loose_adder_bits);
  rolled_loop = find_loop(position, false);
  ++loops[rolled_loop].trips;
  loops[rolled_loop].is_marked = is_marked;
  ++now.step;
}

RolledIteration::~RolledIteration() { rolled_loop = outer_loop; }

void log_revisits() {
  for (Loop& loop : loops) loop.sample.log();
}

void log_loops() {
  for (const Loop& loop : loops) {
    Record("loop").number("process", loop.process).number("position", loop.position)
        .number("is_pipelined", loop.is_pipelined).number("trips", loop.trips).number("is_marked", loop.is_marked)
        .number("holds_loops", loop.holds_loops).number("interval", loop.interval)
        .number("depth", pipeline_depth(loop.latest_ticks)).number("flushes", loop.flushes)
        .number("adder_bits", loop.adder_bits).number("max_multiplies", loop.max_multiplies)
        .series("entries", loop.entries);
  }
}

}  // namespace audit
}  // namespace convloom

#endif
