// For `make csim HLS_INCLUDE=...` with a copy of AMD's headers that lacks this one, as hls4ml's does.
// It is searched last, and is never on the vendor's include path.
#ifndef CONVLOOM_AP_AXI_SDATA_H
#define CONVLOOM_AP_AXI_SDATA_H

#include <ap_int.h>

template <int Bits, int UserBits, int IdBits, int DestinationBits>
struct ap_axiu {
  ap_uint<Bits> data;
  ap_uint<Bits / 8> keep, strb;
  ap_uint<1> last;
};

#endif
