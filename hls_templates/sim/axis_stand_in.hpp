// An AXI4-Stream port for C simulation with g++ alone. Never synthesized.
#ifndef CONVLOOM_AXIS_STAND_IN_HPP
#define CONVLOOM_AXIS_STAND_IN_HPP

#include "stand_ins.hpp"

namespace convloom {

template <int Bits>
struct Transfer {
  Word<Bits> data;
  int keep = 0, strb = 0;
  bool last = false;
};

template <int Bits>
using Axis = Stream<Transfer<Bits>>;

}  // namespace convloom

#endif
