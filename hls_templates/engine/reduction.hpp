// A reduction over channels, between the two halves of the epilogue. Each pixel has a running total of its lanes'
// scaled values. That goes on through the pixel's last lane, so the result is the last channel of its block.
// Cost: for each pixel a tree of adders or comparators, and a logarithm; the squares are made by the requantizers.
#ifndef CONVLOOM_ENGINE_REDUCTION_HPP
#define CONVLOOM_ENGINE_REDUCTION_HPP

#include "../kernels/arithmetic.hpp"
#include "../kernels/logarithm.hpp"
#include "pass.hpp"

namespace convloom {

template <typename Config>
Int<Config::kTotalBits> reduce_two(bool peaks, Int<Config::kTotalBits> left, Int<Config::kTotalBits> right) {
#pragma HLS inline
  if (!peaks) return left + right;
  return left > right ? left : right;
}

// The only recurrence is the last adder or comparison.
template <typename Config, typename Totals, int Lanes>
Int<kScaledBits> reduce(const Pass<Config>& pass, const Int<kScaledBits> (&scaled)[Lanes], bool opens, Totals& totals,
                        int pixel) {
#pragma HLS inline
  static_assert((Lanes & (Lanes - 1)) == 0, "the lanes are the leaves of a binary tree");
  using Total = Int<Config::kTotalBits>;
  const bool peaks = extra_field<Config>(pass, Config::kPeaks, kReduction) == kPeak;
  Total tree[2 * Lanes];  // node n has the children 2n and 2n + 1
#pragma HLS array_partition variable=tree type=complete dim=1
  for (int lane = 0; lane < Lanes; ++lane) {
#pragma HLS unroll
    tree[Lanes + lane] = low_bits<Config::kTotalBits, kScaledBits>(scaled[lane]);
  }
  for (int node = Lanes - 1; node > 0; --node) {
#pragma HLS unroll
    tree[node] = reduce_two<Config>(peaks, tree[2 * node], tree[2 * node + 1]);
  }
  const Total before = totals[pixel];
  const Total total = opens ? tree[1] : reduce_two<Config>(peaks, before, tree[1]);
  totals[pixel] = total;
  if (!extra_field<Config>(pass, Config::kLogarithms, kTakesLogarithm)) return total;
  return logarithm<Config::kTotalBits>(total) << kLogarithmShift;
}

}  // namespace convloom

#endif
