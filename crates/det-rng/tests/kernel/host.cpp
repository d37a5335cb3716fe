// Runs the fill's CUDA kernels on the host, with their own indexing and barriers.
//
//     host NAME BLOCKS THREADS BYTES KEY... RUNS... CONSTANTS...
//
// launches one, and prints the BYTES bytes that it has made. `kernels.cu` is the source as NVRTC
// gets it, and is written by `src/fill/device/tests/programs.rs`.
//
// Each thread is a coroutine, which runs until its next barrier and then hands over to the next.
// So if a barrier is missing, a thread always sees the wrong words.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include <dlfcn.h>
#include <ucontext.h>

// ---- What CUDA provides ----

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
// Thread blocks run one after another, so they can all use one copy.
#define __shared__ static
#define __noinline__

static struct {
    unsigned x;
} threadIdx, blockIdx, gridDim;

template <class To, class From> static To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

static unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
static float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
static long long __double_as_longlong(double value) { return same_bits<long long>(value); }
static double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
static float __fsqrt_rn(float value) { return std::sqrt(value); }
static double __dsqrt_rn(double value) { return std::sqrt(value); }

static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (static_cast<unsigned __int128>(a) * b) >> 64;
}

static void __syncthreads();

#include "kernels.cu"

// ---- A launch ----

// As a device's allocations are aligned.
constexpr size_t ALIGNMENT = 256;
// On each side of the output: more than a tile's elements. It must stay as it is.
constexpr size_t MARGIN = 16 * ALIGNMENT;
constexpr unsigned char UNWRITTEN = 0xa5;
constexpr size_t STACK_BYTES = 1 << 16;

struct Thread {
    ucontext_t context;
    bool has_ended;
    char stack[STACK_BYTES];
};

static struct {
    void (*kernel)(void*, Key, Runs, Constants);
    void* out;
    Key key;
    Runs runs;
    Constants constants;
} launch;

static Thread* threads;
static ucontext_t scheduler;

[[noreturn]] static void fail(const char* message) {
    std::fprintf(stderr, "%s\n", message);
    std::exit(1);
}

static void __syncthreads() { swapcontext(&threads[threadIdx.x].context, &scheduler); }

static void run_thread() {
    launch.kernel(launch.out, launch.key, launch.runs, launch.constants);
    threads[threadIdx.x].has_ended = true;
}

static void start(Thread& thread) {
    thread.has_ended = false;
    getcontext(&thread.context);
    thread.context.uc_stack.ss_sp = thread.stack;
    thread.context.uc_stack.ss_size = STACK_BYTES;
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, run_thread, 0);
}

static void run_thread_block(unsigned thread_count) {
    for (unsigned i = 0; i < thread_count; i++) {
        start(threads[i]);
    }

    // Each turn takes every thread to its next barrier, or to its end.
    unsigned ended = 0;
    while (ended == 0) {
        for (threadIdx.x = 0; threadIdx.x < thread_count; threadIdx.x++) {
            swapcontext(&scheduler, &threads[threadIdx.x].context);
            ended += threads[threadIdx.x].has_ended;
        }
    }
    if (ended < thread_count) {
        fail("some threads wait at a barrier that others never reach");
    }
}

static Long next_number(char**& arguments) {
    if (*arguments == nullptr) {
        fail("too few arguments");
    }
    return std::strtoull(*arguments++, nullptr, 10);
}

// A kernel's argument, from an array of numbers. The driver copies bytes like this too.
template <class Argument, class Number> static Argument next_array(char**& arguments) {
    std::vector<Number> numbers(sizeof(Argument) / sizeof(Number));
    for (Number& number : numbers) {
        number = next_number(arguments);
    }
    Argument argument;
    std::memcpy(&argument, numbers.data(), sizeof argument);
    return argument;
}

int main(int, char** arguments) {
    launch.kernel = reinterpret_cast<decltype(launch.kernel)>(dlsym(RTLD_DEFAULT, arguments[1]));
    if (launch.kernel == nullptr) {
        fail("there is no such kernel");
    }
    arguments += 2;
    gridDim.x = next_number(arguments);
    const unsigned thread_count = next_number(arguments);
    const size_t bytes = next_number(arguments);
    launch.key = next_array<Key, Word>(arguments);
    launch.runs = next_array<Runs, Long>(arguments);
    launch.constants = next_array<Constants, Long>(arguments);
    if (*arguments != nullptr) {
        fail("too many arguments");
    }
    if (gridDim.x == 0 || thread_count != TEAMS * TEAM_THREADS) {
        fail("the kernel cannot run on this grid");
    }

    const size_t total = (bytes / ALIGNMENT + 1) * ALIGNMENT + 2 * MARGIN;
    auto* memory = static_cast<unsigned char*>(std::aligned_alloc(ALIGNMENT, total));
    std::memset(memory, UNWRITTEN, total);
    launch.out = memory + MARGIN;

    threads = new Thread[thread_count];
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
        run_thread_block(thread_count);
    }

    for (size_t i = 0; i < total; i++) {
        const bool is_output = MARGIN <= i && i < MARGIN + bytes;
        if (!is_output && memory[i] != UNWRITTEN) {
            fail("the kernel wrote outside its output");
        }
    }
    std::fwrite(launch.out, 1, bytes, stdout);
}
