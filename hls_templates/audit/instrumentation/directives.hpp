// The pragmas that name a variable or a port, as calls. The compiler finds the variable and works out the numbers;
// the pragma's position leads the audit to its other options.
#ifndef CONVLOOM_AUDIT_DIRECTIVES_HPP
#define CONVLOOM_AUDIT_DIRECTIVES_HPP

#include "arrays.hpp"
#include "channels.hpp"

namespace convloom {
namespace audit {

enum class Split { complete, cyclic, block };

// What a pragma names: at most one of the three. A plain array is none of them.
struct PragmaTarget {
  MemoryBase* memory;
  Channel* stream;
  const Scalar* scalar;
};

template <typename T, int Size, int... Inner>
AUDIT_INLINE PragmaTarget target(const Slice<T, Size, Inner...>* ram) { return {ram->address.memory, nullptr, nullptr}; }
template <typename T, int Rows, int Banks, int Lanes>
AUDIT_INLINE PragmaTarget target(const Table<T, Rows, Banks, Lanes>* rom) { return {rom->memory(), nullptr, nullptr}; }
AUDIT_INLINE PragmaTarget target(const AnyFifo* fifo) { return {nullptr, fifo->channel, nullptr}; }
AUDIT_INLINE PragmaTarget target(const Scalar* scalar) { return {nullptr, nullptr, scalar}; }
AUDIT_INLINE PragmaTarget target(const volatile void*) { return {nullptr, nullptr, nullptr}; }

void split_memory(PragmaTarget target, int position, bool reshapes, Split split, int factor, int dimension);
void bind_storage(PragmaTarget target, int position, int read_cycles);
void declare_dependence(PragmaTarget target, int position, int distance);
void set_depth(PragmaTarget target, int position, int depth);
void bind_multiply(PragmaTarget target, bool in_fabric);
void log_constant(int position, const char* name, long long value);

// Of an argument of the top function.
template <typename T>
constexpr int kPortBits = 8 * sizeof(T);
template <int Bits>
constexpr int kPortBits<BusWord<Bits>*> = Bits;
template <int Bits>
constexpr int kPortBits<const BusWord<Bits>*> = Bits;
template <typename T>
constexpr int kPortBits<Fifo<T>&> = Fifo<T>::kPortBits;

// A pragma on an array of streams holds for each of them.
template <typename T, typename Action>
void for_streams(const T& variable, Action action) { action(target(&variable)); }
template <typename T, int Count, typename Action>
void for_streams(const Fifo<T> (&fifos)[Count], Action action) {
  for (const Fifo<T>& fifo : fifos) action(target(&fifo));
}

struct Depth {
  void operator()(PragmaTarget stream) const { set_depth(stream, position, depth); }
  int position, depth;
};

struct Storage {
  void operator()(PragmaTarget variable) const { bind_storage(variable, position, read_cycles); }
  int position, read_cycles;
};

}  // namespace audit
}  // namespace convloom

#define AUDIT_CONSTANT(position, name, ...) ::convloom::audit::log_constant(position, #name, (__VA_ARGS__));
#define AUDIT_PORT(position, name) \
  AUDIT_CONSTANT(position, name, ::convloom::audit::kPortBits<std::remove_cv_t<decltype(name)>>)
#define AUDIT_SPLIT(variable, position, reshapes, type, factor, dimension)  \
  if (!AUDIT_IS_QUICK) {                                     \
    split_memory(::convloom::audit::target(&variable), position, reshapes, \
                 ::convloom::audit::Split::type, factor, dimension);    \
  }
#define AUDIT_STORAGE(variable, position, cycles) \
  if (!AUDIT_IS_QUICK) for_streams(variable, ::convloom::audit::Storage{position, cycles});
#define AUDIT_DEPTH(variable, position, depth) \
  for_streams(variable, ::convloom::audit::Depth{position, static_cast<int>(depth)});
#define AUDIT_CLAIM(variable, position, distance) \
  if (!AUDIT_IS_QUICK) declare_dependence(::convloom::audit::target(&variable), position, distance);
#define AUDIT_MULTIPLY(variable, in_fabric) \
  if (!AUDIT_IS_QUICK) bind_multiply(::convloom::audit::target(&variable), in_fabric);

#endif
