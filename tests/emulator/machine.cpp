// The part of an sm_90 GPU that the tensor kernels use, after the PTX manual. Each thread is a coroutine.
// Asynchronous instructions take effect as late as they may, so that a missing wait shows.
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

using Operands = void**;
using Work = std::function<void()>;
enum Type { F16, BF16, TF32, F64 };
const int BASE = 1024 + 16, STACK = 1 << 18;

struct Barrier { int arrived = 0, turn = 0; bool any = false, result = false; };
struct Phased { int expected, pending, bytes, parity; };
struct Warp { Barrier barrier; uint64_t posted[2][32][8]; };
struct Group { int number, rank; std::vector<char> shared; Barrier barriers[16]; std::vector<Warp> warps; };
struct Thread { int number; Group* group; ucontext_t context; bool done; std::deque<std::vector<Work>> pending{1}; };
struct Map { char* address; int64_t size, rounds, shape[3], strides[3], box[3]; };

static ucontext_t scheduler;
static Thread* self;
static std::vector<Group> groups;
static Barrier cluster_barrier;
static int group_threads;
static long progress;
static const char* fault;
static void (*kernel)(Operands);
static Operands arguments;

template <class T> static T& as(void* p) { return *(T*)p; }
static void yield() { swapcontext(&self->context, &scheduler); }
static void require(bool holds, const char* what) { if (!holds) fault = what, yield(); }

static char* shared_at(int address, int size, Group* group = self->group) {
  int offset = address % (1 << 24) - BASE;
  require(offset >= 0 && offset + size <= (int)group->shared.size(), "outside shared memory");
  require(!(address & (size - 1)), "a misaligned shared address");
  return group->shared.data() + offset;
}

static bool meet(Barrier& barrier, int count, bool vote = false) {
  int turn = barrier.turn;
  barrier.any |= vote, progress++;
  if (++barrier.arrived == count) barrier = {0, turn + 1, false, barrier.any};
  while (barrier.turn == turn) yield();
  return barrier.result;
}

// Every lane's operands.
static auto exchange(Operands o, int count, int size) {
  Warp& warp = self->group->warps[self->number / 32];
  auto posted = warp.posted[warp.barrier.turn % 2];
  for (int i = 0; i < count; i++) memcpy(&posted[self->number % 32][i], o[i], size);
  meet(warp.barrier, 32);
  return posted;
}

static double element(const void* p, int type) {
  if (type == F64) return *(double*)p;
  uint32_t bits = type == TF32 ? *(uint32_t*)p & ~0x1fffu : *(uint16_t*)p << 16;
  return type == F16 ? (double)*(_Float16*)p : as<float>(&bits);
}

static uint32_t rounded(float x, int dropped) {
  uint32_t bits = as<uint32_t>(&x);
  return (x != x ? 0x7fffffff : bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

static uint16_t half(float x, int type) { _Float16 h = x; return type == BF16 ? rounded(x, 16) : as<uint16_t>(&h); }
static float truncated(double x) { float f = x; return std::isfinite(f) && fabs(f) > fabs(x) ? nextafterf(f, 0) : f; }
static int swizzled(int address, int span) { return address ^ (address >> 7 & (span / 16 - 1)) << 4; }

static void signal(int address, Group* group, int arrivals, int bytes) {
  auto& cell = as<uint64_t>(shared_at(address, 8, group));
  Phased b{int(cell & 255), int(cell >> 8 & 255) - arrivals, int(cell >> 32) + bytes, int(cell >> 16 & 1)};
  require(b.pending >= 0, "too many arrivals at a barrier");
  if (!b.pending && !b.bytes) b.pending = b.expected, b.parity ^= 1;
  cell = b.expected | b.pending << 8 | b.parity << 16 | (uint64_t)b.bytes << 32, progress++;
}

static double described(uint64_t descriptor, unsigned line, unsigned k, int type, bool transposed) {
  unsigned size = type == TF32 ? 4 : 2, span = descriptor >> 62 == 1 ? 128 : 64;
  int start = (descriptor & 0x3fff) * 16, leading = (descriptor >> 16 & 0x3fff) * 16, stride = (descriptor >> 32 & 0x3fff) * 16;
  int offset = transposed ? line / 64 * leading + line % 64 * size + k / 8 * stride + k % 8 * span
                          : line / 8 * stride + line % 8 * span + k * size;
  return element(shared_at(swizzled(start + offset, span), size), type);
}

extern "C" {
int thread_number() { return self->number; }
int group_number() { return self->group->number; }
char* shared_memory() { return self->group->shared.data(); }
int __cvta_generic_to_shared(void* p) { return (char*)p - shared_memory() + BASE + (self->group->rank << 24); }
void __syncthreads() { meet(self->group->barriers[0], group_threads); }
void __ubsan_handle_type_mismatch_v1() { require(false, "a misaligned access"); }

void nothing(Operands, int, int) {}
void same(Operands o, int, int) { as<int>(o[0]) = as<int>(o[1]); }
void widen(Operands o, int, int) { as<float>(o[0]) = element(o[1], F16); }
void narrow(Operands o, int type, int) { as<uint16_t>(o[0]) = half(as<float>(o[1]), type); }
void narrow_two(Operands o, int type, int) { as<int>(o[0]) = half(as<float>(o[1]), type) << 16 | half(as<float>(o[2]), type); }
void to_tf32(Operands o, int, int) { as<int>(o[0]) = rounded(as<float>(o[1]), 13) << 13; }
void meet_warp(Operands o, int, int) { exchange(o, 0, 0); }
void meet_team(Operands o, int, int) { meet(self->group->barriers[as<int>(o[0])], as<int>(o[1])); }
void meet_cluster(Operands, int, int) { meet(cluster_barrier, group_threads * groups.size()); }
void vote(Operands o, int, int) { as<int>(o[4]) = meet(self->group->barriers[as<int>(o[2])], as<int>(o[3]), as<int>(o[0])); }
void commit(Operands, int, int) { self->pending.emplace_back(); }

void reduce(Operands o, int adds, int) {
  uint32_t &cell = as<uint32_t>(shared_at(as<int>(o[0]), 4)), value = as<uint32_t>(o[1]);
  cell = adds ? cell + value : std::max(cell, value);
}

void complete(Operands o, int, int) {
  for (; (int)self->pending.size() > as<int>(o[0]) + 1; self->pending.pop_front())
    for (auto& work : self->pending.front()) work();
}

void copy_later(Operands o, int, int) {
  int size = as<int>(o[2]), given = as<int>(o[3]);
  char *target = shared_at(as<int>(o[0]), size), *source = as<char*>(o[1]);
  require(0 <= given && given <= size && (!given || (size_t)source % size == 0), "a bad asynchronous copy");
  memset(target, 255, size);
  self->pending.back().push_back([=] { memset(target, 0, size), memcpy(target, source, given); });
}

void load_matrices(Operands o, int count, int transposed) {
  auto rows = exchange(o + count, 1, 4);
  int g = self->number % 32 / 4, t = self->number % 4;
  for (int i = 0; i < count; i++)
    for (int j = 0; j < 2; j++) {
      int row = transposed ? 2 * t + j : g, column = transposed ? g : 2 * t + j;
      ((uint16_t*)o[i])[j] = ((uint16_t*)shared_at(as<int>(rows[8 * i + row]), 16))[column];
    }
}

void mma(Operands o, int type, int octets) {
  int sums = 2 * octets, pieces = octets, each = type <= BF16 ? 2 : 1, g = self->number % 32 / 4;
  auto lanes = exchange(o + sums, pieces * (octets + 1), type == F64 ? 8 : 4);
  for (int i = 0; i < sums; i++) {
    double total = type == F64 ? as<double>(o[i]) : as<float>(o[i]);
    for (int k = 0; k < 4 * pieces * each; k++) {
      int t = k / each % 4, piece = k / each / 4, column = self->number % 4 * 2 + i % 2;
      total += element((uint16_t*)&lanes[4 * g + t][piece * octets + i / 2] + k % each, type) *
               element((uint16_t*)&lanes[4 * column + t][pieces * octets + piece] + k % each, type);
    }
    if (type == F64) as<double>(o[i]) = total; else as<float>(o[i]) = truncated(total);
  }
}

void wgmma(Operands o, int type, int columns, bool held) {
  std::vector<void*> sums(o, o + columns / 2);
  o += sums.size();
  int depth = type == TF32 ? 8 : 16, g = self->number % 32 / 4;
  std::vector<double> rows;
  if (held) {
    auto lanes = exchange(o, 4, 4);
    for (int i = 0; i < 32; i++) rows.push_back(element((uint16_t*)&lanes[4 * g + i / 2 % 4][i / 16 + i / 8 % 2 * 2] + i % 2, type));
    o += 3;
  }
  uint64_t a = held ? 0 : as<uint64_t>(o[0]), b = as<uint64_t>(o[1]);
  bool adds = as<int>(o[2]), turn_a = type != TF32 && as<int>(o[5]), turn_b = type != TF32 && as<int>(o[held ? 5 : 6]);
  self->pending.back().push_back([=] {
    double left[2][16], right[16];
    for (int lower = 0; lower < 2; lower++)
      for (int k = 0, row = self->number % 128 / 32 * 16 + g + 8 * lower; k < depth; k++)
        left[lower][k] = held ? rows[16 * lower + k] : described(a, row, k, type, turn_a);
    for (int i = 0; i < columns / 4; i++) {
      for (int k = 0; k < depth; k++) right[k] = described(b, i / 2 * 8 + self->number % 4 * 2 + i % 2, k, type, turn_b);
      for (int lower = 0; lower < 2; lower++) {
        float& sum = as<float>(sums[i / 2 * 4 + 2 * lower + i % 2]);
        double total = adds ? sum : 0;
        for (int k = 0; k < depth; k++) total += left[lower][k] * right[k];
        sum = truncated(total);
      }
    }
  });
}

void wgmma_shared(Operands o, int type, int columns) { wgmma(o, type, columns, false); }
void wgmma_held(Operands o, int type, int columns) { wgmma(o, type, columns, true); }

void initialise(Operands o, int, int) { as<uint64_t>(shared_at(as<int>(o[0]), 8)) = as<int>(o[1]) * 257; }
void arrive(Operands o, int expects, int) { signal(as<int>(o[0]), self->group, 1, expects ? as<int>(o[1]) : 0); }
void arrive_remote(Operands o, int, int) { signal(as<int>(o[0]), &groups.at(as<int>(o[1])), 1, 0); }

void await_phase(Operands o, int, int) {
  while ((as<uint64_t>(shared_at(as<int>(o[0]), 8)) >> 16 & 1) == as<uint32_t>(o[1])) yield();
}

void copy_box(Operands o, int multicast, int) {
  const Map& map = *as<Map*>(o[1]);
  int span = map.box[2] * map.size, target = as<int>(o[0]);
  require(target % (8 * span) == 0 && as<int>(o[2]) * map.size % 16 == 0, "a misaligned box");
  for (Group& group : groups) {
    if (multicast ? !(as<int>(o[6]) >> group.rank & 1) : &group != self->group) continue;
    for (int i = 0; i < map.box[1] * map.box[2]; i++) {
      int64_t at[3] = {as<int>(o[4]), as<int>(o[3]) + i / map.box[2], as<int>(o[2]) + i % map.box[2]}, offset = 0;
      bool inside = true;
      for (int axis = 0; axis < 3; axis++) inside &= at[axis] < map.shape[axis], offset += at[axis] * map.strides[axis];
      uint64_t value = 0;
      if (inside) memcpy(&value, map.address + offset, map.size);
      if (map.rounds) value = rounded(as<float>(&value), 13) << 13;
      memcpy(shared_at(swizzled(target + i * map.size, span), map.size, &group), &value, map.size);
    }
    signal(as<int>(o[5]), &group, 0, -map.box[1] * span);
  }
}

// What went wrong, or null.
const char* launch(void (*entry)(Operands), Operands given, int count, int threads, int cluster, int shared_bytes) {
  kernel = entry, arguments = given, group_threads = threads, fault = nullptr;
  std::unique_ptr<char[]> stacks(new char[(size_t)STACK * threads * cluster]);
  for (int first = 0; first < count; first += cluster) {
    groups.clear(), cluster_barrier = {};
    for (int rank = 0; rank < cluster; rank++)
      groups.push_back({first + rank, rank, std::vector<char>(shared_bytes, -1), {}, std::vector<Warp>(threads / 32 + 1)});
    std::vector<Thread> all(threads * cluster);
    for (size_t i = 0; i < all.size(); i++) {
      all[i].number = i % threads, all[i].group = &groups[i / threads];
      getcontext(&all[i].context);
      all[i].context.uc_stack = {&stacks[i * STACK], 0, STACK}, all[i].context.uc_link = &scheduler;
      makecontext(&all[i].context, [] { kernel(arguments), self->done = true, progress++; }, 0);
    }
    for (bool running = true; running;) {
      long before = progress;
      running = false;
      for (Thread& thread : all)
        if (!thread.done) {
          running = true, self = &thread, swapcontext(&scheduler, &thread.context);
          if (fault) return fault;
        }
      if (running && progress == before) return "a deadlock";
    }
  }
  return nullptr;
}
}
