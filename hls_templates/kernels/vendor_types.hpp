// The kernels' types in terms of AMD's headers: what synthesis sees.
#ifndef CONVLOOM_VENDOR_TYPES_HPP
#define CONVLOOM_VENDOR_TYPES_HPP

#include <ap_int.h>
#include <hls_stream.h>

#include "plain_arrays.hpp"

namespace convloom {

template <int Bits>
using Int = ap_int<Bits>;  // data

template <int Bits>
using Operand = ap_int<Bits>;  // data on its way into a multiplier

template <int Bits>
using Index = ap_uint<Bits>;  // control

template <int Bits>
using Word = ap_uint<Bits>;  // one transfer on a memory bus

template <typename T>
using Stream = hls::stream<T>;

// ap_int does not widen a shift, so the caller passes a value that already has the result's width.
template <int Bits, int Shift>
Int<Bits> shift_left(Int<Bits> value) {
#pragma HLS inline
  return value << Shift;
}

// The low bits of a value, read as a signed number. No other narrowing may lose bits.
template <int Bits, int FromBits>
Int<Bits> low_bits(Int<FromBits> value) {
#pragma HLS inline
  return Int<Bits>(value);
}

// A bus word is a row of unsigned little-endian fields.
template <int FieldBits, int Bits>
int get_field(const Word<Bits>& word, int field) {
#pragma HLS inline
  const ap_uint<FieldBits> value = word.range(FieldBits * field + FieldBits - 1, FieldBits * field);
  return value.to_int();
}

template <int FieldBits, int Bits>
void set_field(Word<Bits>& word, int field, int value) {
#pragma HLS inline
  word.range(FieldBits * field + FieldBits - 1, FieldBits * field) = ap_uint<FieldBits>(value);
}

}  // namespace convloom

#endif
