// Runs an instrumented design, and writes down what it does. This is the only file that includes the
// headers beside it, so it is compiled once, with optimization, and serves every design.
//
//   recorder LOG SERIES REVISITS FRAMES [CONTENTS BYTES OWNER]...
//
// REVISITS has the first and the last number of each span of iterations that must be sampled, the earliest last.
// The last three are for each port: a file or "", its size, and the number of the first port that has its memory.
#include <cstdlib>

#include "limits.hpp"
#include "ports.hpp"
#include "processes.hpp"
#include "streams.hpp"

namespace convloom {
namespace audit {

void run_design(int frames);

void log_constant(int position, const char* name, long long value) {
  Record("constant").number("position", position).word("name", name).number("value", value);
}

}  // namespace audit
}  // namespace convloom

int main(int count, char** arguments) {
  using namespace convloom::audit;
  if (count < 5) return 2;
  log_file = std::fopen(arguments[1], "w");
  series_file = std::fopen(arguments[2], "wb");
  std::FILE* const spans = std::fopen(arguments[3], "rb");
  if (!log_file || !series_file || !spans) return 2;
  for (Span span; std::fread(&span, sizeof span, 1, spans) == 1;) revisits.push_back(span);
  is_repeat = !revisits.empty();
  const int frames = std::atoi(arguments[4]);
  long reserved = 0;
  for (int i = 5; i + 2 < count; i += 3) {
    const std::size_t owner = std::atoi(arguments[i + 2]);
    const bool shares = owner < ports.size();
    ports.push_back({shares ? ports[owner].buffer : make_buffer(std::atol(arguments[i + 1]), arguments[i])});
    reserved += reserved_bytes(ports.back());
  }

  set_limits(reserved);
  run_design(frames);
  tick_every(0);

  log_revisits();
  log_processes();
  log_loops();
  multipliers.log();
  log_memories();
  log_ports();
  log_streams(ports.size());
  if (std::fclose(series_file) != 0) return 2;
  Record("finish");
  return 0;
}
