// The instrumented design, behind the one function that the recorder calls.
#include "stand_ins.hpp"

#include <accelerator.cpp>

namespace convloom {
namespace audit {

extern const int statements = __COUNTER__ + 1;
Mark marks[statements];

template <typename T>
struct Parameter {};

template <int Bits>
Word<Bits>* argument(Parameter<Word<Bits>*>, int) { return static_cast<Word<Bits>*>(open_port(Bits)); }

template <int Bits>
const Word<Bits>* argument(Parameter<const Word<Bits>*>, int) { return argument(Parameter<Word<Bits>*>(), 0); }

// An AXI-Stream opens its port itself.
template <typename Transfer>
Fifo<Transfer>& argument(Parameter<Fifo<Transfer>&>, int) { return *new Fifo<Transfer>; }

template <typename T, typename = IfNative<T>>
T argument(Parameter<T>, int frames) { return frames; }

template <typename... Arguments>
void call(void (*top)(Arguments...), int frames) {
  struct InOrder {
    InOrder(void (*function)(Arguments...), Arguments... arguments) { function(arguments...); }
  };
  InOrder{top, argument(Parameter<Arguments>(), frames)...};  // braces open the ports from left to right
}

void run_design(int frames) { call(accelerator, frames); }

}  // namespace audit
}  // namespace convloom
