// Runs a design with probes in it, and writes down what it does. This is the only file that includes the
// headers beside it, so it is compiled once, with optimization, and serves every design.
//
//   recorder LOG STEPS FRAMES [VECTOR WORDS_PER_FRAME]...     one pair for each port
#include <cstdlib>

#include "limits.hpp"
#include "ports.hpp"
#include "processes.hpp"
#include "streams.hpp"

namespace convloom {
namespace audit {
void run_design(int frames);
}
}  // namespace convloom

int main(int count, char** arguments) {
  using namespace convloom::audit;
  if (count < 4) return 2;
  log_file = std::fopen(arguments[1], "w");
  std::FILE* const steps_file = std::fopen(arguments[2], "wb");
  if (!log_file || !steps_file) return 2;
  const int frames = std::atoi(arguments[3]);
  for (int i = 4; i + 1 < count; i += 2) ports.push_back({arguments[i], frames * std::atol(arguments[i + 1])});

  set_limits();
  run_design(frames);
  tick_every(0);

  log_memories();
  log_ports(steps_file);
  log_streams(ports.size(), steps_file);
  if (std::fclose(steps_file) != 0) return 2;
  Record("finish");
  return 0;
}
