// The multiplier array: kPixels x kChannels sums, each of which gains kChannels products in a step.
// One word of weights serves all pixels. Two outputs share a pixel's value, and so a DSP.
//
// Dense:      the products of a sum run along the input block's channels.
// Depthwise:  they run along a kernel row. Each pair of outputs holds kTaps weights of its row and reads the
//             matching pixels of the image row, which the neighbouring pixel lanes have read anyway.
// Otherwise:  the multipliers are idle, and each sum takes its own channel's value. In a global pool the first pixel's
//             take those of all pixels.
#ifndef CONVLOOM_ENGINE_ARRAY_HPP
#define CONVLOOM_ENGINE_ARRAY_HPP

#include "../kernels/arithmetic.hpp"
#include "pass.hpp"

namespace convloom {

// What link `link` of the chain for outputs `output` and `output` + 1 multiplies.
template <typename Config, int Lanes>
Int<Config::kBits> link_operand(const typename Config::MapWord (&words)[Lanes], bool depthwise, int pixel, int output,
                                int link) {
#pragma HLS inline
  if (link < 2 * Config::kTaps && depthwise) return words[pixel + link / 2].lane[output + link % 2];
  return words[pixel].lane[link];
}

// The DSPs add up to kChain packed products among themselves; after more, the low sum could run into the high one.
// Values too wide to pack (kPacked is 0) take a DSP for each product. The last kFabricPixels lanes use LUTs.
template <typename Config, int Lanes, int Weights>
void multiply_block(const typename Config::MapWord (&words)[Lanes], const Int<Config::kWeightBits> (&weights)[Weights],
                    bool depthwise, Int<Config::kSumBits> (&shares)[Config::kPixels][Config::kChannels]) {
#pragma HLS inline
  constexpr int kBits = Config::kBits, kWeightBits = Config::kWeightBits, kChannels = Config::kChannels;
  constexpr int kShift = Config::kPackShift, kPairBits = Config::kPairBits;
  using Sum = Int<Config::kSumBits>;
  for (int output = 0; output < kChannels; output += 2) {
#pragma HLS unroll
    Int<kPairBits> pairs[kChannels];
#pragma HLS array_partition variable=pairs type=complete dim=1
    for (int link = 0; link < kChannels; ++link) {
#pragma HLS unroll
      if (!Config::kPacked) continue;
      pairs[link] = pack<kPairBits, kShift, kWeightBits>(weights[output * kChannels + link],
                                                         weights[(output + 1) * kChannels + link]);
    }
    for (int pixel = 0; pixel < Config::kPixels; ++pixel) {
#pragma HLS unroll
      const bool in_luts = pixel >= Config::kPixels - Config::kFabricPixels;
      Sum low_total = 0, high_total = 0;
      for (int link = 0; link < kChannels; ++link) {
#pragma HLS unroll
        if (!in_luts && Config::kPacked) continue;
        const Int<kBits> value = link_operand<Config>(words, depthwise, pixel, output, link);
        const Int<kWeightBits> low = weights[output * kChannels + link], high = weights[(output + 1) * kChannels + link];
        if (in_luts) {
          low_total = low_total + multiply_in_luts<kWeightBits, kBits>(low, value);
          high_total = high_total + multiply_in_luts<kWeightBits, kBits>(high, value);
        } else {
          low_total = low_total + multiply_in_dsp<kWeightBits, kBits>(low, value);
          high_total = high_total + multiply_in_dsp<kWeightBits, kBits>(high, value);
        }
      }
      for (int start = 0; start < kChannels; start += Config::kChain) {
#pragma HLS unroll
        if (in_luts || !Config::kPacked) continue;
        Int<2 * kShift> both = 0;
        {  // Balanced into a tree, the chain would have half its adders in LUTs.
#pragma HLS expression_balance off
          for (int link = start; link < start + Config::kChain; ++link) {
#pragma HLS unroll
            const Int<kBits> value = link_operand<Config>(words, depthwise, pixel, output, link);
            both = mac<2 * kShift, kPairBits, kBits>(both, pairs[link], value, link == start);
          }
        }
        Int<kShift> low, high;
        split<kShift>(both, low, high);
        low_total = start == 0 ? Sum(low) : Sum(low_total + low);
        high_total = start == 0 ? Sum(high) : Sum(high_total + high);
      }
      shares[pixel][output] = low_total;
      shares[pixel][output + 1] = high_total;
    }
  }
}

// The share of a sum whose multipliers are idle. A maximum is taken of codes plus half their range, which have no sign.
template <typename Config, int Lanes>
Int<Config::kSumBits> own_share(const typename Config::MapWord (&words)[Lanes], int pixel, int channel, int mode) {
#pragma HLS inline
  using Sum = Int<Config::kSumBits>;
  constexpr int kHalf = 1 << (Config::kBits - 1);
  const Sum own = words[pixel].lane[channel];
  if (Config::kMaxPools && mode == kMaxOfTaps) return Sum((own ^ kHalf) & (2 * kHalf - 1));
  if (!Config::kGlobalPools || pixel != 0 || mode != kSumOfPixels) return own;
  constexpr int kTotalBits = Config::kBits + bits_for(Config::kPixels - 1);
  Int<kTotalBits> total = words[0].lane[channel];
  for (int other = 1; other < Config::kPixels; ++other) {
#pragma HLS unroll
    total = total + words[other].lane[channel];
  }
  return Sum(total);
}

// The share of a wide map's high plane.
template <typename Config>
Int<Config::kSumBits> raised_share(Int<Config::kSumBits> share, bool high) {
#pragma HLS inline
  return high ? shift_left<Config::kSumBits, kPlaneBits>(share) : share;
}

// The only recurrence in the array is this one adder, or beside it this one comparison. The gate that restarts a sum
// shares the adder's LUTs, and a maximum needs a multiplexer only for a code's bits.
template <typename Config>
Int<Config::kSumBits> accumulate(Int<Config::kSumBits> sum, Int<Config::kSumBits> share, bool first, bool maximum) {
#pragma HLS inline
  using Sum = Int<Config::kSumBits>;
  constexpr int kCodeMask = (1 << Config::kBits) - 1;
  const bool compares = Config::kMaxPools && maximum;
  Sum kept = sum;
  if (first || compares) kept = 0;
  const Sum total = kept + share;
  if (!compares || first || (share & kCodeMask) > (sum & kCodeMask)) return total;
  return Sum((total & ~kCodeMask) | (sum & kCodeMask));
}

}  // namespace convloom

#endif
