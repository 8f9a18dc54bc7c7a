// Arrays and ROMs: their contents, their pragmas and every access.
#ifndef CONVLOOM_AUDIT_MEMORIES_HPP
#define CONVLOOM_AUDIT_MEMORIES_HPP

#include <cstring>
#include <unordered_map>
#include <vector>

#include "arithmetic.hpp"
#include "banks.hpp"
#include "layouts.hpp"
#include "loops.hpp"
#include "reuse.hpp"

namespace convloom {
namespace audit {

struct Dependence {
  int position, loop, distance;
};

struct Memory : MemoryBase {
  bool in_registers() const { return words == 1; }

  int position = current_position();
  int process = now.process;
  std::vector<Axis> axes;
  long elements = 1;
  int element_bits = 0;
  int banks = 1, words = 1, lanes = 1;

  Count opened = 0;  // the epoch of its declaration
  Layout layout;
  std::vector<char> contents;   // of a RAM
  const void* table = nullptr;  // of a ROM
  int value_size = 0;
  bool is_signed = true;

  std::vector<int> splits;  // the positions of the pragmas that have been applied
  int storage = 0;
  unsigned read_cycles = 2;
  std::vector<Dependence> dependences;

  std::vector<int> users[2];           // the processes that read it, and those that write it
  std::vector<Count> seen[2];  // the epoch at which each word was last read, and last written
  Count epoch = 0;
  long whole_word = -1;  // the lanes that have just been read at once
  Load load;
  Peak words_per_iteration;
  PortLoads ports;
  Reuse reuse;
};

std::vector<Memory*> memories;

inline Memory& memory_at(Address address) { return *static_cast<Memory*>(address.memory); }

void measure(Memory& memory) {
  memory.elements = memory.banks = memory.words = memory.lanes = 1;
  for (const Axis& axis : memory.axes) {
    memory.elements *= axis.size;
    memory.banks *= axis.banks.parts;
    memory.lanes *= axis.lanes.parts;
    memory.words *= axis.words();
  }
  memory.watches_reuse = !memory.in_registers() || !memory.dependences.empty();
}

// Inlining gives each process its own copy, and a declaration that runs again is still one memory.
__attribute__((noinline)) Memory* find_memory(std::uint64_t key, const int* sizes, int rank) {
  static std::unordered_map<std::uint64_t, int> numbers;  // from 1
  int& number = numbers[key * 4093 + now.process];
  if (number == 0) {
    memories.push_back(new Memory);
    number = memories.size();
    for (int i = 0; i < rank; ++i) memories.back()->axes.push_back({sizes[i], Splitting(), Splitting()});
    measure(*memories.back());
  }
  return memories[number - 1];
}

MemoryBase* open_ram(const void* blank, int element_size, const int* sizes, int rank) {
  sample_whole_loop();
  std::uint64_t key = instance_key();
  Memory* memory = find_memory(key, sizes, rank);
  while (memory->opened == now.epoch) memory = find_memory(key += kNextCopy, sizes, rank);
  if (!memory->opened) memory->layout = Layout(blank, element_size);
  memory->opened = now.epoch;
  memory->element_bits = memory->layout.bits;
  memory->contents.resize(memory->elements * element_size);
  memory->bytes = memory->contents.data();
  for (long i = 0; i < memory->elements; ++i) std::memcpy(memory->bytes + i * element_size, blank, element_size);
  return memory;
}

template <typename T>
long long value_as(const Memory& rom, long offset) {
  const T value = static_cast<const T*>(rom.table)[offset];
  return rom.is_signed ? static_cast<long long>(value) : static_cast<std::make_unsigned_t<T>>(value);
}

inline long long value_at(const Memory& rom, long offset) {
  switch (rom.value_size) {
    case 1: return value_as<std::int8_t>(rom, offset);
    case 2: return value_as<std::int16_t>(rom, offset);
    case 4: return value_as<std::int32_t>(rom, offset);
    default: return value_as<std::int64_t>(rom, offset);
  }
}

MemoryBase* open_rom(const void* values, int value_size, bool is_signed, int rows, int banks, int lanes) {
  static Memory* last = nullptr;
  if (last && last->table == values && last->process == now.process) return last;
  const int sizes[] = {rows, banks, lanes};
  last = find_memory(reinterpret_cast<std::uintptr_t>(values), sizes, 3);
  last->table = values;
  last->value_size = value_size;
  last->is_signed = is_signed;
  last->element_bits = 8 * value_size;
  return last;
}

inline bool add_once(std::vector<int>& list, int value) {
  if (std::find(list.begin(), list.end(), value) != list.end()) return false;
  list.push_back(value);
  return true;
}

void split_memory(PragmaTarget target, int position, bool reshapes, Split split, int factor, int dimension) {
  Memory* const memory = static_cast<Memory*>(target.memory);
  if (!memory || !add_once(memory->splits, position)) return;
  for (int i = 0; i < static_cast<int>(memory->axes.size()); ++i) {
    if (dimension != 0 && dimension != i + 1) continue;
    Axis& axis = memory->axes[i];
    const int size = reshapes ? axis.banks.part_size(axis.size) : axis.size;
    Splitting& splitting = reshapes ? axis.lanes : axis.banks;
    splitting.parts = split == Split::complete ? size : std::max(1, std::min(factor, size));
    splitting.cyclic = split != Split::block;
  }
  measure(*memory);
}

void declare_dependence(PragmaTarget target, int position, int distance) {
  Memory* const memory = static_cast<Memory*>(target.memory);
  if (!memory) return;
  for (const Dependence& dependence : memory->dependences) {
    if (dependence.position == position && dependence.loop == loop_number) return;
  }
  memory->dependences.push_back({position, loop_number, distance});
  measure(*memory);
}

Address descend(Address outer, int size, long long index) {
  if (__builtin_expect(index < 0 || index >= size, false)) {
    fault("out-of-bounds", index, size);
    index = 0;
  }
  return {outer.memory, outer.offset * size + index};
}

// Returns whether the element's word is new to this iteration: lanes of one word come in one access.
__attribute__((noinline)) bool load_port(Memory& memory, long offset, bool is_write) {
  long bank = 0, word = 0;
  for (auto axis = memory.axes.rbegin(); axis != memory.axes.rend(); offset /= axis->size, ++axis) {
    const int index = offset % axis->size;
    const int in_bank = axis->banks.index_in_part(index, axis->size);
    bank = bank * axis->banks.parts + axis->banks.part_of(index, axis->size);
    word = word * axis->words() + axis->lanes.index_in_part(in_bank, axis->banks.part_size(axis->size));
  }
  std::vector<Count>& seen = memory.seen[is_write];
  seen.resize(static_cast<long>(memory.banks) * memory.words);
  Count& epoch = seen[bank * memory.words + word];
  if (epoch == now.epoch) return false;
  epoch = now.epoch;
  memory.ports.count(instance_key(), bank, memory.banks, is_write);
  return true;
}

void count_reuse(Address address, bool is_write) {
  memory_at(address).reuse.count(address.offset, memory_at(address).elements, is_write);
}

inline void count_access(Memory& memory, long offset, bool is_write) {
  std::vector<int>& users = memory.users[is_write];
  if (users.empty() || users.back() != now.process) add_once(users, now.process);
  if (!now.loop) return;  // outside a pipeline an access may take its time
  if (memory.epoch != now.epoch) memory.load = Load();
  memory.epoch = now.epoch;
  if (!memory.table && memory.watches_reuse) memory.reuse.count(offset, memory.elements, is_write);
  if (memory.in_registers() || load_port(memory, offset, is_write)) {
    memory.load.add(is_write);
    memory.words_per_iteration.cover(memory.load);
  }
}

// A register's reader is scheduled no earlier than its writer in the iteration before. If the value goes round,
// and takes over II cycles on the way, it comes later each time.
inline void wait_for_register(Scalar& scalar) {
  constexpr unsigned kLatestTicks = 100 * kCycle;
  const unsigned ticks = carried_ticks(scalar);
  if (ticks > kLatestTicks) {
    fault("recurrence");
  } else if (ticks > now.interval * kCycle) {
    scalar = ready_at(scalar, ticks - now.interval * kCycle);
  }
}

const void* read_ram(Address address) {
  Memory& memory = memory_at(address);
  count_access(memory, address.offset, false);
  char* const element = memory.bytes + address.offset * memory.layout.size;
  for (int offset : memory.layout.scalars) {
    Scalar& scalar = scalar_at(element, offset);
    if (!memory.in_registers()) {
      scalar = ready_at(scalar, memory.read_cycles * kCycle);
    } else if (now.loop) {
      wait_for_register(scalar);
    }
  }
  return element;
}

void write_ram(Address address, const void* element) {
  Memory& memory = memory_at(address);
  count_access(memory, address.offset, true);
  std::memcpy(memory.bytes + address.offset * memory.layout.size, element, memory.layout.size);
  for (int scalar : memory.layout.scalars) needed_by_end(scalar_at(element, scalar));
}

Scalar read_rom(Address bank, long long lane) {
  Memory& memory = memory_at(bank);
  const long offset = descend(bank, memory.axes.back().size, lane).offset;
  if (memory.epoch != now.epoch || memory.whole_word != bank.offset) {
    count_access(memory, offset, false);
    const Axis& last = memory.axes.back();
    memory.whole_word = last.lanes.parts == last.size ? bank.offset : -1;
  }
  const unsigned ticks = memory.in_registers() ? 0 : memory.read_cycles * kCycle;
  return make_scalar(value_at(memory, offset), {8u * memory.value_size + !memory.is_signed, 0, 1, ticks});
}

// A memory's dependences and reuses come before its own record.
void log_memories() {
  for (Memory* memory : memories) {
    for (const Dependence& dependence : memory->dependences) {
      Record("dependence").number("position", dependence.position).number("loop", dependence.loop - 1)
          .number("distance", dependence.distance);
    }
    for (const auto& loop : memory->reuse.by_loop) {
      Record("reuse").number("loop", loop.first - 1).list("nearest", loop.second.nearest)
          .list("within", loop.second.within);
    }
    Record("memory").number("position", memory->position).number("process", memory->process)
        .number("is_rom", memory->table != nullptr).number("banks", memory->banks).number("words", memory->words)
        .number("bits", static_cast<long long>(memory->lanes) * memory->element_bits).number("storage", memory->storage)
        .number("read_cycles", memory->read_cycles).list("readers", memory->users[0]).list("writers", memory->users[1])
        .list("per_iteration", memory->words_per_iteration.listed()).list("per_bank", memory->ports.actual.listed())
        .list("charged", memory->ports.charged().listed())
        .list("multibank_call_stack", memory->ports.multibank_call_stack());
  }
}

}  // namespace audit
}  // namespace convloom

#endif
