// Dataflow regions and their processes. A region that runs again has the same processes, and their steps go on.
#ifndef CONVLOOM_AUDIT_PROCESSES_HPP
#define CONVLOOM_AUDIT_PROCESSES_HPP

#include <cstring>
#include <unordered_map>
#include <vector>

#include "loops.hpp"
#include "streams.hpp"

namespace convloom {
namespace audit {

struct Process {
  int position;
  Count steps = 0;
  unsigned latest_ticks = 0;  // these two outside its pipelined loops
  int adder_bits = 0;
  std::vector<Count> runs;  // for each: its number, and the step at which the process ends it
};

struct Watched {
  const char* variable;
  std::vector<char> before;
  int position, region_nesting;
};

std::vector<Process> processes;
std::vector<Watched> watched;
int open_regions = 0;

Region::Region() {
  if (open_regions++ == 0) ++now.run;
  next_epoch(loose_adder_bits);
}

Region::~Region() {
  while (!watched.empty() && watched.back().region_nesting == open_regions) watched.pop_back();
  if (--open_regions == 0) empty_streams();
}

void watch(const void* variable, unsigned long size, int position) {
  const char* bytes = static_cast<const char*>(variable);
  watched.push_back({bytes, std::vector<char>(bytes, bytes + size), position, open_regions});
}

void end_process() {
  if (now.process == kNoProcess) return;
  next_epoch(loose_adder_bits);
  Process& process = processes[now.process];
  process.steps = now.step;
  process.latest_ticks = latest_ticks;
  process.adder_bits = loose_adder_bits;
  process.runs.insert(process.runs.end(), {now.run, now.step});
  for (Watched& one : watched) {
    if (std::memcmp(one.variable, one.before.data(), one.before.size()) == 0) continue;
    std::memcpy(one.before.data(), one.variable, one.before.size());
    Record("change").number("position", one.position).number("process", now.process);
  }
  now.process = kNoProcess;
}

// A process that is itself a region ends where its first process begins.
void begin_process(int position) {
  static std::unordered_map<std::uint64_t, int> numbers;  // from 1
  sample_whole_loop();
  end_process();
  next_epoch(loose_adder_bits);
  int* number = &numbers[instance_key()];
  for (auto key = instance_key(); *number && processes[*number - 1].runs.end()[-2] == now.run;) {
    number = &numbers[key += kNextCopy];
  }
  if (*number == 0) {
    processes.push_back({position});
    *number = processes.size();
    Record("start").number("position", position);
  }
  now.process = *number - 1;
  const Process& process = processes[now.process];
  now.step = process.runs.empty() ? 0 : process.steps + 1;  // so that no step lies in two runs
  latest_ticks = process.latest_ticks;
  loose_adder_bits = process.adder_bits;
  progress = progress + 1;
  Record("resume").number("process", now.process);
}

void log_processes() {
  for (const Process& process : processes) {
    Record("process").number("position", process.position).number("steps", process.steps)
        .number("depth", pipeline_depth(process.latest_ticks)).number("adder_bits", process.adder_bits)
        .series("runs", process.runs);
  }
}

}  // namespace audit
}  // namespace convloom

#endif
