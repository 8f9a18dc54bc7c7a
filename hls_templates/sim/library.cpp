// The design as a shared library, for C simulation from Python. Never synthesized.
#include <cstdio>
#include <exception>

#include "../accelerator.cpp"
#include "ports.hpp"

// Returns 0, or 1 with the reason in `message`.
extern "C" __attribute__((visibility("default"))) int convloom_simulate(void* const* buffers, int frames,
                                                                        char* message, int message_size) {
  try {
    call_accelerator(buffers, frames);
    return 0;
  } catch (const std::exception& fault) {
    std::snprintf(message, message_size, "%s", fault.what());
    return 1;
  }
}
