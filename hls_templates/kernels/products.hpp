// The multipliers of one step of a convolution or a product of matrices, and the adders behind them.
//
// Operands: by pixel, group and product.
// Weights:  by group, product and output.
// Sums:     by pixel, group and output.
// Several products share a DSP where they can. A chain of DSPs adds packed products among themselves, and is then
// split, before a low sum could run into the next. Outputs pair up half their number apart, so that in C simulation
// each innermost loop runs over neighbours and becomes vector code; in hardware the order is only wiring.
// A chain stands in a block without expression balancing, which would make it a tree with half its adders in LUTs.
// The sums of the chains' fields lie outside those blocks, and do become trees.
#ifndef CONVLOOM_PRODUCTS_HPP
#define CONVLOOM_PRODUCTS_HPP

#include "arithmetic.hpp"

namespace convloom {

// How a product is built from LUTs.
enum LutProduct { kByMultiplier, kBySign, kByXor };

template <typename Config>
struct Products {
  static constexpr int kBits = Config::kBits, kWeightBits = Config::kWeightBits;
  static constexpr int kLength = Config::kWindowLanes * Config::kInLanes, kDspLength = Config::kDspLength;
  static constexpr int kGroups = Config::kGroupLanes, kOuts = Config::kOutLanes;
  static constexpr int kPixelOperands = kGroups * kLength, kPixelSums = kGroups * kOuts;
  static constexpr int kWeights = kPixelSums * kLength;
  static constexpr int kOperands = Config::kPixels * kPixelOperands;
  using Inputs = Int<kBits>[kOperands];
  using Weights = Operand<kWeightBits>[kWeights];
  using Operands = Operand<kBits>[kOperands];
  using Sums = Int<Config::kSumBits>[Config::kPixels * kPixelSums];

  template <int Bits, int Count>
  static void clear(Int<Bits> (&values)[Count]) {
#pragma HLS inline
    for (int i = 0; i < Count; ++i) {
#pragma HLS unroll
      values[i] = 0;
    }
  }

  // Wires in hardware. C simulation widens each value here, once for all its products.
  template <int Bits, int Count>
  static void widen(const Int<Bits> (&values)[Count], Operand<Bits> (&operands)[Count]) {
#pragma HLS inline
    for (int i = 0; i < Count; ++i) {
#pragma HLS unroll
      operands[i] = values[i];
    }
  }

  template <int Shift>
  static void add_fields(Int<2 * Shift> both, Sums& sums, int low_sum, int high_sum) {
#pragma HLS inline
    Int<Shift> low, high;
    split<Shift>(both, low, high);
    sums[low_sum] = sums[low_sum] + low;
    sums[high_sum] = sums[high_sum] + high;
  }

  // In all that follow, `weight`, `pair`, `operand` and `sum` are the first of one group of one pixel.

  // All pixels share the packed weights of the paired outputs.
  static constexpr int kOutPairs = Config::kPairedOutputs / 2, kGroupPairs = kOutPairs * kDspLength;
  static constexpr int kOutPairBits = Config::kOutputShift + kWeightBits + Config::kHasSpareBit;
  static constexpr bool kFewPairs = kOutPairs < 4;  // then a chain's links are the neighbours
  using Pairs = Int<kOutPairBits>[larger(kGroups * kGroupPairs, 1)];

  static void pack_outputs(const Weights& weights, Pairs& pairs) {
#pragma HLS inline
    for (int g = 0; g < kGroups; ++g) {
#pragma HLS unroll
      for (int i = 0; i < kDspLength; ++i) {
#pragma HLS unroll
        const int row = (g * kLength + i) * kOuts;
        for (int o = 0; o < kOutPairs; ++o) {
#pragma HLS unroll
          pairs[g * kGroupPairs + (kFewPairs ? o * kDspLength + i : i * kOutPairs + o)] =
              pack<kOutPairBits, Config::kOutputShift, kWeightBits>(weights[row + o], weights[row + kOutPairs + o]);
        }
      }
    }
  }

  // The first kPairedOutputs outputs, two to a DSP: they share an operand.
  static void add_output_pairs(const Pairs& pairs, int pair, const Operands& operands, int operand, Sums& sums, int sum) {
#pragma HLS inline
    constexpr int kShift = Config::kOutputShift, kChain = Config::kOutputChain;
    constexpr int kApart = kFewPairs ? kOutPairs : 1, kAbreast = kFewPairs ? 1 : kOutPairs;
    for (int first = 0; first < kApart; ++first) {
#pragma HLS unroll
      for (int start = 0; start < kDspLength; start += kChain) {
#pragma HLS unroll
        Int<2 * kShift> chains[kAbreast];
#pragma HLS array_partition variable=chains type=complete dim=1
        clear<2 * kShift>(chains);
        {
#pragma HLS expression_balance off
          for (int link = 0; link < kChain; ++link) {
#pragma HLS unroll
            const int i = start + link, row = pair + (first * kDspLength + i) * kAbreast;
            // Not break: a loop with one exit is sure to unroll.
            if (kDspLength % kChain != 0 && i >= kDspLength) continue;
            for (int o = 0; o < kAbreast; ++o) {
#pragma HLS unroll
              chains[o] = mac<2 * kShift, kOutPairBits, kBits>(chains[o], pairs[row + o], operands[operand + i], link == 0);
            }
          }
        }
        for (int o = 0; o < kAbreast; ++o) {
#pragma HLS unroll
          add_fields<kShift>(chains[o], sums, sum + first + o, sum + kOutPairs + first + o);
        }
      }
    }
  }

  // The first kQuadOutputs outputs of this pixel and the next, four to a DSP. The two weights lie twice as far apart
  // as the two operands, so no two products meet.
  static void add_quads(const Weights& weights, int weight, const Operands& operands, int operand, Sums& sums, int sum) {
#pragma HLS inline
    constexpr int kShift = Config::kQuadShift, kChain = Config::kQuadChain, kPairs = Config::kQuadOutputs / 2;
    constexpr int kWideBits = 2 * kShift + kWeightBits + Config::kHasSpareBit, kNarrowBits = kShift + kBits + 1;
    for (int start = 0; start < kDspLength; start += kChain) {
#pragma HLS unroll
      Int<4 * kShift> chains[larger(kPairs, 1)];
#pragma HLS array_partition variable=chains type=complete dim=1
      clear<4 * kShift>(chains);
      {
#pragma HLS expression_balance off
        for (int link = 0; link < kChain; ++link) {
#pragma HLS unroll
          const int i = start + link, row = weight + i * kOuts;
          if (i >= kDspLength) continue;
          const Int<kNarrowBits> narrow =
              pack<kNarrowBits, kShift, kBits>(operands[operand + i], operands[operand + kPixelOperands + i]);
          for (int o = 0; o < kPairs; ++o) {
#pragma HLS unroll
            const Int<kWideBits> wide =
                pack<kWideBits, 2 * kShift, kWeightBits>(weights[row + o], weights[row + kPairs + o]);
            chains[o] = mac<4 * kShift, kWideBits, kNarrowBits>(chains[o], wide, narrow, link == 0);
          }
        }
      }
      for (int o = 0; o < kPairs; ++o) {
#pragma HLS unroll
        Int<2 * kShift> first, second;
        split<2 * kShift>(chains[o], first, second);
        add_fields<kShift>(first, sums, sum + o, sum + kPixelSums + o);
        add_fields<kShift>(second, sums, sum + kPairs + o, sum + kPixelSums + kPairs + o);
      }
    }
  }

  // The other outputs of this pixel and the next, two to a DSP: they share a weight.
  static void add_pixel_pairs(const Weights& weights, int weight, const Operands& operands, int operand, Sums& sums,
                              int sum) {
#pragma HLS inline
    constexpr int kShift = Config::kPixelShift, kChain = Config::kPixelChain, kFirst = Config::kQuadOutputs;
    constexpr int kPairBits = kShift + kBits + 1;
    for (int start = 0; start < kDspLength; start += kChain) {
#pragma HLS unroll
      Int<2 * kShift> chains[larger(kOuts - kFirst, 1)];
#pragma HLS array_partition variable=chains type=complete dim=1
      clear<2 * kShift>(chains);
      {
#pragma HLS expression_balance off
        for (int link = 0; link < kChain; ++link) {
#pragma HLS unroll
          const int i = start + link, row = weight + i * kOuts;
          if (i >= kDspLength) continue;
          const Int<kPairBits> pair =
              pack<kPairBits, kShift, kBits>(operands[operand + i], operands[operand + kPixelOperands + i]);
          for (int o = kFirst; o < kOuts; ++o) {
#pragma HLS unroll
            chains[o - kFirst] =
                mac<2 * kShift, kPairBits, kWeightBits>(chains[o - kFirst], pair, weights[row + o], link == 0);
          }
        }
      }
      for (int o = kFirst; o < kOuts; ++o) {
#pragma HLS unroll
        add_fields<kShift>(chains[o - kFirst], sums, sum + o, sum + kPixelSums + o);
      }
    }
  }

  // The outputs without a partner, which have DSPs to themselves. No adder follows a chain's first product into its
  // DSP, so that one is bound.
  static void add_lone(const Weights& weights, int weight, const Operands& operands, int operand, Sums& sums, int sum) {
#pragma HLS inline
    constexpr int kChain = Config::kLoneChain, kFirst = Config::kPairedOutputs, kSumBits = Config::kSumBits;
    for (int start = 0; start < kDspLength; start += kChain) {
#pragma HLS unroll
      Int<kSumBits> chains[larger(kOuts - kFirst, 1)];
#pragma HLS array_partition variable=chains type=complete dim=1
      for (int o = kFirst; o < kOuts; ++o) {
#pragma HLS unroll
        chains[o - kFirst] =
            multiply_in_dsp<kWeightBits, kBits>(weights[weight + start * kOuts + o], operands[operand + start]);
      }
      {
#pragma HLS expression_balance off
        for (int link = 1; link < kChain; ++link) {
#pragma HLS unroll
          const int i = start + link, row = weight + i * kOuts;
          if (i >= kDspLength) continue;
          for (int o = kFirst; o < kOuts; ++o) {
#pragma HLS unroll
            chains[o - kFirst] =
                mac<kSumBits, kWeightBits, kBits>(chains[o - kFirst], weights[row + o], operands[operand + i], false);
          }
        }
      }
      for (int o = kFirst; o < kOuts; ++o) {
#pragma HLS unroll
        sums[sum + o] = sums[sum + o] + chains[o - kFirst];
      }
    }
  }

  // Every output's products from kDspLength on.
  static void add_in_luts(const Weights& weights, int weight, const Operands& operands, int operand, Sums& sums,
                          int sum) {
#pragma HLS inline
    for (int i = kDspLength; i < kLength; ++i) {
#pragma HLS unroll
      for (int o = 0; o < kOuts; ++o) {
#pragma HLS unroll
        sums[sum + o] =
            sums[sum + o] + multiply_in_luts<kWeightBits, kBits>(weights[weight + i * kOuts + o], operands[operand + i]);
      }
    }
  }

  // A weight of -1, 0 or 1 only chooses. Two values of one bit give their XOR: -1 where they differ.
  static Int<kBits + 1> simple_product(Operand<kWeightBits> weight, Operand<kBits> operand) {
#pragma HLS inline
    using Product = Int<kBits + 1>;
    if (Config::kLutProduct == kByXor) return Product(weight ^ operand);
    Product product = operand;
    if (weight < 0) product = Product(0) - product;
    if ((weight & 1) == 0) product = 0;
    return product;
  }

  // The same as add_in_luts for such products, which are summed in a tree. For XORs that is a count.
  static void add_simple_products(const Weights& weights, int weight, const Operands& operands, int operand, Sums& sums,
                                  int sum) {
#pragma HLS inline
    constexpr int kTerms = larger(kLength - kDspLength, 1), kFirst = kLength - kTerms, kLevels = bits_for(kTerms - 1);
    for (int o = 0; o < kOuts; ++o) {
#pragma HLS unroll
      Int<Config::kSumBits> terms[kTerms];
#pragma HLS array_partition variable=terms type=complete dim=1
      for (int i = 0; i < kTerms; ++i) {
#pragma HLS unroll
        terms[i] = simple_product(weights[weight + (kFirst + i) * kOuts + o], operands[operand + kFirst + i]);
      }
      for (int level = 0; level < kLevels; ++level) {
#pragma HLS unroll
        for (int pair = 0; pair < kTerms / 2; ++pair) {
#pragma HLS unroll
          const int left = (2 * pair) << level, right = left + (1 << level);
          if (right < kTerms) terms[left] = terms[left] + terms[right];
        }
      }
      sums[sum + o] = sums[sum + o] + terms[0];
    }
  }

  // The first kPairedPixels pixels go in pairs.
  static void multiply(const Int<kWeightBits> (&row)[kWeights], const Inputs& inputs, Sums& sums) {
#pragma HLS inline
    Operand<kWeightBits> weights[kWeights];
#pragma HLS array_partition variable=weights type=complete dim=1
    widen<kWeightBits>(row, weights);
    Operand<kBits> operands[kOperands];
#pragma HLS array_partition variable=operands type=complete dim=1
    widen<kBits>(inputs, operands);
    Pairs pairs;
#pragma HLS array_partition variable=pairs type=complete dim=1
    if (Config::kPairedPixels < Config::kPixels) pack_outputs(weights, pairs);
    clear<Config::kSumBits>(sums);
    for (int p = 0; p < Config::kPixels; ++p) {
#pragma HLS unroll
      for (int g = 0; g < kGroups; ++g) {
#pragma HLS unroll
        const int weight = g * kLength * kOuts;
        const int operand = p * kPixelOperands + g * kLength;
        const int sum = p * kPixelSums + g * kOuts;
        if (p >= Config::kPairedPixels) {
          add_output_pairs(pairs, g * kGroupPairs, operands, operand, sums, sum);
          add_lone(weights, weight, operands, operand, sums, sum);
        } else if (p % 2 == 0) {
          if (Config::kQuadOutputs > 0) add_quads(weights, weight, operands, operand, sums, sum);
          if (Config::kQuadOutputs < kOuts) add_pixel_pairs(weights, weight, operands, operand, sums, sum);
        }
        if (Config::kLutProduct == kByMultiplier) {
          add_in_luts(weights, weight, operands, operand, sums, sum);
        } else if (kDspLength < kLength) {
          add_simple_products(weights, weight, operands, operand, sums, sum);
        }
      }
    }
  }
};

}  // namespace convloom

#endif
