// Processes and their loops: what advances the position.
#ifndef CONVLOOM_AUDIT_PROCESSES_HPP
#define CONVLOOM_AUDIT_PROCESSES_HPP

#include <cstring>
#include <vector>

#include "arithmetic.hpp"

namespace convloom {
namespace audit {

struct Process {
  int site = 0;
  int loop = 0, rolled_loop = 0;  // the sites of the last of each kind
  int interval = 1;
  bool flushes = true;
  int adder_bits = 0;
} running;

struct Watched {
  const char* variable;
  std::vector<char> before;
  int site;
};

std::vector<Watched> watched;
int processes_begun = 0;
int open_iterations = 0;  // a loop within a pipelined one is unrolled, whatever its own pragma says

inline void next_moment() {
  raise_to(running.adder_bits, adder_bits);
  adder_bits = 0;
  ++now.moment;
}

// A pipeline drains before the next starts.
void enter_pipeline() {
  if (open_iterations > 0) return;
  if (running.loop) now.step += pipeline_depth() + 1;
  now.loop_moment = now.moment + 1;
}

Iteration::Iteration(int site, int interval, bool flushes) {
  if (open_iterations++ > 0) return;
  next_moment();
  now.loop = running.loop = site;
  raise_to(running.interval, interval);
  running.flushes &= flushes;
}

Iteration::~Iteration() {
  if (--open_iterations > 0) return;
  next_moment();
  now.loop = 0;
  ++now.step;
}

void turn_rolled_loop(int site) {
  if (open_iterations > 0) return;
  next_moment();
  running.rolled_loop = site;
  ++now.step;
}

void watch(const void* variable, unsigned long size, int site) {
  const char* bytes = static_cast<const char*>(variable);
  watched.push_back({bytes, std::vector<char>(bytes, bytes + size), site});
}

void end_process() {
  if (now.process == kNoProcess) return;
  next_moment();
  multipliers.log_and_forget();
  Record("process").number("site", running.site).number("loop", running.loop)
      .number("rolled_loop", running.rolled_loop).number("steps", now.step).number("interval", running.interval)
      .number("depth", pipeline_depth()).number("flushes", running.flushes).number("adder_bits", running.adder_bits);
  for (Watched& one : watched) {
    if (std::memcmp(one.variable, one.before.data(), one.before.size()) == 0) continue;
    std::memcpy(one.before.data(), one.variable, one.before.size());
    Record("change").number("site", one.site).number("process", now.process);
  }
  now.process = kNoProcess;
}

// A process that is itself a region ends where its first process begins.
void begin_process(int site) {
  end_process();
  next_moment();
  running = Process();
  running.site = site;
  now.process = processes_begun++;
  now.step = 0;
  latest_ticks = 0;
  progress = progress + 1;
  Record("start").number("site", site);
}

}  // namespace audit
}  // namespace convloom

#endif
