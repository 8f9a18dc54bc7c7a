// The design, with probes planted, behind the one function that the recorder calls.
#include "stand_ins.hpp"

#include <accelerator.cpp>

namespace convloom {
namespace audit {

template <int Bits>
const Word<Bits>* argument(const Word<Bits>*, int) { return static_cast<Word<Bits>*>(open_port(Bits, true)); }

template <int Bits>
Word<Bits>* argument(Word<Bits>*, int) { return static_cast<Word<Bits>*>(open_port(Bits, false)); }

inline int argument(int, int frames) { return frames; }

template <typename... Arguments>
void call(void (*top)(Arguments...), int frames) {
  struct InOrder {
    InOrder(void (*function)(Arguments...), Arguments... arguments) { function(arguments...); }
  };
  InOrder{top, argument(Arguments(), frames)...};  // braces open the ports from left to right
}

void run_design(int frames) { call(accelerator, frames); }

}  // namespace audit
}  // namespace convloom
