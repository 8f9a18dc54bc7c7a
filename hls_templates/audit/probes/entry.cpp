// The design, with probes planted, behind the one function that the recorder calls.
#include "stand_ins.hpp"

#include <accelerator.cpp>

namespace convloom {
namespace audit {

#ifdef __OPTIMIZE__
extern const bool takes_shortcuts = true;
#else
extern const bool takes_shortcuts = false;
#endif

template <typename T>
struct Parameter {};

template <int Bits>
Word<Bits>* argument(Parameter<Word<Bits>*>, int) { return static_cast<Word<Bits>*>(open_port(Bits)); }

template <int Bits>
const Word<Bits>* argument(Parameter<const Word<Bits>*>, int) { return argument(Parameter<Word<Bits>*>(), 0); }

// An AXI-Stream is a cursor over the words of a port.
template <template <int> class Axis, int Bits>
Axis<Bits>& argument(Parameter<Axis<Bits>&>, int) {
  return *new Axis<Bits>{argument(Parameter<Word<Bits>*>(), 0)};
}

inline int argument(Parameter<int>, int frames) { return frames; }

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
