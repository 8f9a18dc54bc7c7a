// The kernels' types for C simulation with g++ alone. Never synthesized.
#ifndef CONVLOOM_STAND_INS_HPP
#define CONVLOOM_STAND_INS_HPP

#include <cstdint>
#include <type_traits>

#include "../kernels/plain_arrays.hpp"
#include "queue.hpp"
#include "word.hpp"

namespace convloom {

// The smallest native integer that holds Bits. The kernels never rely on an Int wrapping.
template <int Bits>
using Int = std::conditional_t<
    Bits <= 8, std::int8_t,
    std::conditional_t<Bits <= 16, std::int16_t, std::conditional_t<Bits <= 32, std::int32_t, std::int64_t>>>;

// A loop that mixes bytes with 64-bit products must be very long before it becomes vector code.
template <int Bits>
using Operand = Int<(Bits > 32 ? Bits : 32)>;

template <int Bits>
using Index = int;

template <typename T>
using Stream = Queue<T>;

// Both shift as unsigned, because shifting a negative number left is undefined.
template <int Bits, int Shift>
Int<Bits> shift_left(Int<Bits> value) {
  return static_cast<Int<Bits>>(static_cast<std::uint64_t>(value) << Shift);
}

template <int Bits, int FromBits>
Int<Bits> low_bits(Int<FromBits> value) {
  const auto raised = static_cast<std::int64_t>(static_cast<std::uint64_t>(value) << (64 - Bits));
  return static_cast<Int<Bits>>(raised >> (64 - Bits));
}

}  // namespace convloom

#endif
