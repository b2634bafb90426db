// Stands in for libcuda, so that the tests drive the real .cu sources through the real launch code
// with no GPU. Work runs at once and in order, unless this thread is capturing a graph. Memory
// starts as NaN and ends at a guard page.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "cuda.h"

// What tests read, and set to make the driver behave as others do.
extern "C" {
int harness_driver_version = 13000;
int harness_has_tensor_kernels = 1;
int harness_failure;                // what every wait returns, as after a fault in a kernel
const char* harness_broken_kernel;  // the name of one that does nothing
long harness_allocations, harness_captures, harness_graph_launches, harness_uploaded_bytes,
    harness_downloaded_bytes;
}

namespace {

enum Result : int {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_FOUND = 500,
    TOO_LARGE = 720,
    NOT_WHILE_CAPTURING = 900
};

constexpr int MULTIPROCESSORS = 20, BLOCKS_EACH = 2;
constexpr size_t MEMORY_BYTES = size_t(1) << 30;

using Graph = std::vector<std::function<void()>>;
thread_local Graph* capture;
std::mutex card;
std::map<Binder*, unsigned>
    shared_limits;  // in bytes, of the kernels that asked for more than usual
int handle;         // its address serves as every context, stream, event and module

// With HOST_CUDA_GRAPHS=N, the card does no work after N graphs. What then takes time is the host's
// share of a run.
const char* const graph_limit = getenv("HOST_CUDA_GRAPHS");
bool is_idle() { return graph_limit && harness_graph_launches >= atol(graph_limit); }

Result submit(std::function<void()> work) {
    if (capture) {
        capture->push_back(std::move(work));
    } else {
        std::lock_guard lock(card);
        work();
    }
    return SUCCESS;
}

void* find_kernel(const char* name) {
    return dlsym(dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD), name);
}

Result launch(Binder* kernel, Index grid, Index block, unsigned shared, void** arguments,
              bool cooperative) {
    if (block.x % 32 || block.x > 1024 || block.y * block.z != 1) return INVALID_VALUE;
    if (shared > (shared_limits.count(kernel) ? shared_limits[kernel] : 48 * 1024))
        return INVALID_VALUE;
    if (!grid.x || !grid.y || !grid.z || grid.y > 65535 || grid.z > 65535) return INVALID_VALUE;
    if (cooperative && grid.x * grid.y * grid.z > MULTIPROCESSORS * BLOCKS_EACH) return TOO_LARGE;
    if (harness_broken_kernel && kernel == find_kernel(harness_broken_kernel)) return SUCCESS;
    return submit([=, body = (*kernel)(arguments[0])] {
        run_grid(body, grid, block.x, shared, cooperative);
    });
}

template <class T, class U>
Result give(T* out, U value) {
    *out = value;
    return SUCCESS;
}

size_t page() { return sysconf(_SC_PAGESIZE); }

}  // namespace

#define DOES_NOTHING(name) \
    Result name() { return SUCCESS; }
#define GIVES_HANDLE(name) \
    Result name(void** out) { return give(out, &handle); }
#define COPIES(name, counter)                               \
    Result name(void* to, const void* from, size_t bytes) { \
        counter += bytes;                                   \
        return submit([=] { memcpy(to, from, bytes); });    \
    }
#define LAUNCHES(name, cooperative)                                                           \
    Result name(Binder* kernel, unsigned x, unsigned y, unsigned z, unsigned bx, unsigned by, \
                unsigned bz, unsigned shared, void*, void** arguments) {                      \
        return launch(kernel, {x, y, z}, {bx, by, bz}, shared, arguments, cooperative);       \
    }

extern "C" {

DOES_NOTHING(cuInit)
DOES_NOTHING(cuCtxSetCurrent)
DOES_NOTHING(cuCtxSynchronize)
DOES_NOTHING(cuDevicePrimaryCtxRelease_v2)
DOES_NOTHING(cuEventDestroy_v2)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuEventSynchronize)
DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cuStreamDestroy_v2)
DOES_NOTHING(cuStreamWaitEvent)
GIVES_HANDLE(cuCtxGetCurrent)
GIVES_HANDLE(cuDevicePrimaryCtxRetain)
GIVES_HANDLE(cuEventCreate)
GIVES_HANDLE(cuModuleLoadData)
GIVES_HANDLE(cuStreamCreate)
COPIES(cuMemcpyDtoHAsync_v2, harness_downloaded_bytes)
COPIES(cuMemcpyHtoDAsync_v2, harness_uploaded_bytes)
LAUNCHES(cuLaunchKernel, false)
LAUNCHES(cuLaunchCooperativeKernel, true)

Result cuDriverGetVersion(int* version) { return give(version, harness_driver_version); }
Result cuDeviceGetCount(int* count) { return give(count, 1); }
Result cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
Result cuDeviceTotalMem_v2(size_t* bytes) { return give(bytes, MEMORY_BYTES); }
Result cuGetErrorString(int, const char** text) {
    return give(text, "refused by the host harness");
}
Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) {
    return give(blocks, BLOCKS_EACH);
}
Result cuStreamSynchronize() { return capture ? NOT_WHILE_CAPTURING : Result(harness_failure); }

Result cuDeviceGetName(char* name, int length) {
    snprintf(name, length, "host harness (simulated)");
    return SUCCESS;
}

Result cuDeviceGetAttribute(int* value, int attribute) {
    enum { MULTIPROCESSOR_COUNT = 16, MAJOR = 75, COOPERATIVE_LAUNCH = 95 };
    if (attribute == MULTIPROCESSOR_COUNT) return give(value, MULTIPROCESSORS);
    return give(value, attribute == MAJOR ? 8 : attribute == COOPERATIVE_LAUNCH);
}

Result cuFuncSetAttribute(Binder* kernel, int attribute, int value) {
    enum { MOST_DYNAMIC_SHARED = 8 };
    if (attribute != MOST_DYNAMIC_SHARED || value > 99 * 1024) return INVALID_VALUE;
    return give(&shared_limits[kernel], value);
}

// A driver that loads lazily loads the kernel here, which is no work for the middle of a capture.
Result cuModuleGetFunction(void** function, void*, const char* name) {
    if (capture) return NOT_WHILE_CAPTURING;
    if (!harness_has_tensor_kernels && (strstr(name, "bf16") || strstr(name, "tf32")))
        return NOT_FOUND;
    *function = find_kernel(name);
    return *function ? SUCCESS : NOT_FOUND;
}

// The mapping's length is kept in the 16 bytes before the address.
Result cuMemAlloc_v2(char** address, size_t bytes) {
    if (capture) return NOT_WHILE_CAPTURING;
    if (bytes > MEMORY_BYTES) return OUT_OF_MEMORY;
    harness_allocations++;
    bytes = (bytes + 15) / 16 * 16;
    size_t usable = (bytes + 16 + page() - 1) / page() * page();
    char* start = static_cast<char*>(
        mmap(nullptr, usable + page(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (start == MAP_FAILED) return OUT_OF_MEMORY;
    mprotect(start + usable, page(), PROT_NONE);
    if (!is_idle()) memset(start, 0xff, usable);
    *address = start + usable - bytes;
    return give(reinterpret_cast<size_t*>(*address - 16), usable + page());
}

Result cuMemFree_v2(char* address) {
    munmap(reinterpret_cast<void*>(uintptr_t(address - 16) / page() * page()),
           *reinterpret_cast<size_t*>(address - 16));
    return SUCCESS;
}

Result cuMemHostAlloc(char** address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }
Result cuMemFreeHost(char* address) { return cuMemFree_v2(address); }

Result cuMemsetD8Async(void* address, unsigned char value, size_t bytes) {
    return is_idle() ? SUCCESS : submit([=] { memset(address, value, bytes); });
}

Result cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes) {
    return is_idle() ? SUCCESS : submit([=] { memcpy(to, from, bytes); });
}

Result cuStreamBeginCapture_v2() {
    harness_captures++;
    return give(&capture, new Graph);
}

Result cuStreamEndCapture(void*, Graph** graph) {
    *graph = capture;
    return give(&capture, nullptr);
}

Result cuGraphInstantiateWithFlags(Graph** executable, Graph* graph) {
    return give(executable, new Graph(*graph));
}

Result cuGraphLaunch(Graph* graph) {
    if (!is_idle()) {
        for (auto& work : *graph) submit(work);
    }
    harness_graph_launches++;
    return SUCCESS;
}

Result cuGraphDestroy(Graph* graph) {
    delete graph;
    return SUCCESS;
}

Result cuGraphExecDestroy(Graph* graph) { return cuGraphDestroy(graph); }
}
