// Array and Rom are plain C arrays. The names mark what keeps its contents from one iteration to the
// next; an array declared without them is only wires.
#ifndef CONVLOOM_PLAIN_ARRAYS_HPP
#define CONVLOOM_PLAIN_ARRAYS_HPP

namespace convloom {

template <typename T, int... Sizes>
struct ArrayOf {
  using Type = T;
};

template <typename T, int Size, int... Inner>
struct ArrayOf<T, Size, Inner...> {
  using Type = typename ArrayOf<T, Inner...>::Type[Size];
};

template <typename T, int... Sizes>
using Array = typename ArrayOf<T, Sizes...>::Type;

template <typename T, int Rows, int Banks, int Lanes>
using Rom = T[Rows][Banks][Lanes];

}  // namespace convloom

#endif
