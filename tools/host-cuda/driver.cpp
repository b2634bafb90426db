// Stands in for libcuda, so that the tests drive the real .cu sources through the real launch code with no GPU.
// Work runs at once and in order, unless this thread is capturing a graph. Memory starts as NaN and ends at a guard page.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <vector>

#include "cuda.h"

namespace {

enum Result { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500, TOO_LARGE = 720, NOT_WHILE_CAPTURING = 900 };

constexpr int MULTIPROCESSORS = 20, BLOCKS_EACH = 2;
constexpr size_t MEMORY_BYTES = size_t(1) << 30;

using Graph = std::vector<std::function<void()>>;
thread_local Graph* capture;
std::mutex card;
int handle;  // its address serves as every context, stream, event and module

Result submit(std::function<void()> work) {
    if (capture) {
        capture->push_back(std::move(work));
    } else {
        std::lock_guard lock(card);
        work();
    }
    return SUCCESS;
}

Result launch(Binder* kernel, Index grid, Index block, unsigned shared, void** arguments, bool cooperative) {
    if (block.x % 32 || block.x > 1024 || block.y * block.z != 1 || shared > 48 * 1024) return INVALID_VALUE;
    if (!grid.x || !grid.y || !grid.z || grid.y > 65535 || grid.z > 65535) return INVALID_VALUE;
    if (cooperative && grid.x * grid.y * grid.z > MULTIPROCESSORS * BLOCKS_EACH) return TOO_LARGE;
    return submit([=, body = (*kernel)(arguments[0])] { run_grid(body, grid, block.x, shared, cooperative); });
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
#define COPIES(name) \
    Result name(void* to, const void* from, size_t bytes) { return submit([=] { memcpy(to, from, bytes); }); }
#define LAUNCHES(name, cooperative)                                                                                 \
    Result name(Binder* kernel, unsigned x, unsigned y, unsigned z, unsigned bx, unsigned by, unsigned bz, unsigned shared, \
                void*, void** arguments) {                                                                          \
        return launch(kernel, {x, y, z}, {bx, by, bz}, shared, arguments, cooperative);                             \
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
COPIES(cuMemcpyDtoDAsync_v2)
COPIES(cuMemcpyDtoHAsync_v2)
COPIES(cuMemcpyHtoDAsync_v2)
LAUNCHES(cuLaunchKernel, false)
LAUNCHES(cuLaunchCooperativeKernel, true)

Result cuDriverGetVersion(int* version) { return give(version, 12000); }
Result cuDeviceGetCount(int* count) { return give(count, 1); }
Result cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
Result cuDeviceTotalMem_v2(size_t* bytes) { return give(bytes, MEMORY_BYTES); }
Result cuGetErrorString(int, const char** text) { return give(text, "refused by the host harness"); }
Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return give(blocks, BLOCKS_EACH); }
Result cuStreamSynchronize() { return capture ? NOT_WHILE_CAPTURING : SUCCESS; }

Result cuDeviceGetName(char* name, int length) {
    snprintf(name, length, "host harness (simulated)");
    return SUCCESS;
}

Result cuDeviceGetAttribute(int* value, int attribute) {
    enum { MULTIPROCESSOR_COUNT = 16, MAJOR = 75, COOPERATIVE_LAUNCH = 95 };
    if (attribute == MULTIPROCESSOR_COUNT) return give(value, MULTIPROCESSORS);
    return give(value, attribute == MAJOR ? 8 : attribute == COOPERATIVE_LAUNCH);
}

Result cuModuleGetFunction(void** function, void*, const char* name) {
    *function = dlsym(dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD), name);
    return *function ? SUCCESS : NOT_FOUND;
}

// The mapping's length is kept in the 16 bytes before the address.
Result cuMemAlloc_v2(char** address, size_t bytes) {
    if (capture) return NOT_WHILE_CAPTURING;
    if (bytes > MEMORY_BYTES) return OUT_OF_MEMORY;
    bytes = (bytes + 15) / 16 * 16;
    size_t usable = (bytes + 16 + page() - 1) / page() * page();
    char* start = static_cast<char*>(mmap(nullptr, usable + page(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (start == MAP_FAILED) return OUT_OF_MEMORY;
    mprotect(start + usable, page(), PROT_NONE);
    memset(start, 0xff, usable);
    *address = start + usable - bytes;
    return give(reinterpret_cast<size_t*>(*address - 16), usable + page());
}

Result cuMemFree_v2(char* address) {
    munmap(reinterpret_cast<void*>(uintptr_t(address - 16) / page() * page()), *reinterpret_cast<size_t*>(address - 16));
    return SUCCESS;
}

Result cuMemHostAlloc(char** address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }
Result cuMemFreeHost(char* address) { return cuMemFree_v2(address); }
Result cuMemsetD8Async(void* address, unsigned char value, size_t bytes) { return submit([=] { memset(address, value, bytes); }); }

Result cuStreamBeginCapture_v2() { return give(&capture, new Graph); }

Result cuStreamEndCapture(void*, Graph** graph) {
    *graph = capture;
    return give(&capture, nullptr);
}

Result cuGraphInstantiateWithFlags(Graph** executable, Graph* graph) { return give(executable, new Graph(*graph)); }

Result cuGraphLaunch(Graph* graph) {
    for (auto& work : *graph) submit(work);
    return SUCCESS;
}

Result cuGraphDestroy(Graph* graph) {
    delete graph;
    return SUCCESS;
}

Result cuGraphExecDestroy(Graph* graph) { return cuGraphDestroy(graph); }
}
