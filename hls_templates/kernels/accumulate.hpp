// One step of a convolution: a row of weights meets the step's operands, and every sum grows.
//
// Lanes: kPixels x kGroupLanes x kOutLanes sums grow at once, each by kWindowLanes x kInLanes products.
//        Lanes need not divide their dimension: the spare ones have zero weights.
#ifndef CONVLOOM_ACCUMULATE_HPP
#define CONVLOOM_ACCUMULATE_HPP

#include "products.hpp"

namespace convloom {

// Returns the sums so far, which start afresh if the step `opens` them.
template <typename Config, typename Sums>
typename Config::Out add_products(const Int<Config::kWeightBits> (&weights)[Products<Config>::kWeights],
                                  const typename Products<Config>::Inputs& operands, bool opens, Sums& sums) {
#pragma HLS inline
  constexpr int kSums = Config::kPixels * Products<Config>::kPixelSums;
  using Sum = Int<Config::kSumBits>;

  Sum shares[kSums];
#pragma HLS array_partition variable=shares type=complete dim=1
  Products<Config>::multiply(weights, operands, shares);

  // One adder is all that lies between a sum and its next value.
  typename Config::Out beat;
  for (int i = 0; i < kSums; ++i) {
#pragma HLS unroll
    const Sum before = sums[i];
    beat.lane[i] = (opens ? Sum(0) : before) + shares[i];
    sums[i] = beat.lane[i];
  }
  return beat;
}

// The same, with a row of the ROM.
template <typename Config, typename Sums>
typename Config::Out accumulate(int weight_row, const typename Products<Config>::Inputs& operands, bool opens,
                                Sums& sums) {
#pragma HLS inline
  Int<Config::kWeightBits> weights[Products<Config>::kWeights];
#pragma HLS array_partition variable=weights type=complete dim=1
  Config::Weights::read(weight_row, weights);
  return add_products<Config>(weights, operands, opens, sums);
}

}  // namespace convloom

#endif
