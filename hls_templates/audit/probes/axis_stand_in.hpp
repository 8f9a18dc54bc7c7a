// An AXI4-Stream port for the audit: it walks through a port's memory, where the recorder counts each word.
#ifndef CONVLOOM_AUDIT_AXIS_STAND_IN_HPP
#define CONVLOOM_AUDIT_AXIS_STAND_IN_HPP

#include "stand_ins.hpp"

namespace convloom {

template <int Bits>
struct Transfer {
  Word<Bits> data;
  int keep, strb;
  bool last;
};

template <int Bits>
struct Axis {
  Word<Bits>* next;
};

template <int Bits>
Transfer<Bits> pop(Axis<Bits>& port) {
  return {*port.next++, -1, -1, false};
}

template <int Bits>
void push(Axis<Bits>& port, const Transfer<Bits>& transfer) {
  *port.next++ = transfer.data;
}

}  // namespace convloom

#endif
