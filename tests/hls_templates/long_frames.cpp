// The recorder's and the simulation's means for long frames, without a design. Prints what went wrong.
#define CONVLOOM_SPOOL_BYTES 512

#include <cstring>
#include <random>

#include "audit/recorder/limits.hpp"
#include "sim/spool.hpp"

using namespace convloom;

// A design's own part of the audit would define these.
audit::Mark audit::marks[1];
void audit::log_revisits() {}

static bool keeps_order() {
  Spool spool;
  std::minstd_rand random;
  int written = 0, read = 0;
  for (int round = 0; round < 200; ++round) {
    for (int i = random() % 900; i > 0; --i, ++written) {
      if (!spool.has_room(sizeof written)) return false;
      std::memcpy(spool.push(sizeof written), &written, sizeof written);
    }
    for (int i = random() % 1000; i > 0 && spool.has_front(); --i, ++read) {
      if (std::memcmp(spool.front(), &read, sizeof read) != 0) return false;
      spool.pop(sizeof read);
    }
  }
  return spool.bytes() == (written - read) * sizeof read;
}

int main() {
  audit::log_file = stdout;
  if (keeps_order()) std::puts("in order");

  // One word of input leads to over 2^26 beats, which each follow from another.
  audit::watchdog.note_new_word();
  for (long beat = 0; beat < 100000000; ++beat) {
    audit::watchdog.note_new_beat();
    audit::watchdog.spend(4);
  }
  std::puts("long");

  // Regions that run for ever, on input that they have seen before.
  for (int run = 0; run < 1000; ++run) {
    ++audit::now.run;
    audit::watchdog.note_new_beat();
    audit::watchdog.spend(1 << 24);
  }
}
