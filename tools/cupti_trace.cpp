// Records when each kernel, copy and call to the driver ran, within graphs too.
// tools/gpu_timeline.py builds it. The driver loads it through CUDA_INJECTION64_PATH. It writes
// `kind, stream, start ns, end ns, name` to $CUPTI_TRACE.
#include <cupti.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr size_t BUFFER_BYTES = 16 << 20;
FILE* out;

template <class Activity>
void write(const char* kind, const Activity& activity, unsigned stream, const char* name) {
    fprintf(out, "%s\t%u\t%" PRIu64 "\t%" PRIu64 "\t%s\n", kind, stream, activity.start,
            activity.end, name);
}

void write(const CUpti_Activity* record) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel9*>(record);
        char name[200];
        snprintf(name, sizeof name, "%.150s %dx%dx%d", kernel.name, kernel.gridX, kernel.gridY,
                 kernel.gridZ);
        write("card", kernel, kernel.streamId, name);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
        auto& copy = *reinterpret_cast<const CUpti_ActivityMemcpy5*>(record);
        write("card", copy, copy.streamId, "copy");
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
        auto& clearing = *reinterpret_cast<const CUpti_ActivityMemset4*>(record);
        write("card", clearing, clearing.streamId, "clear");
    } else if (record->kind == CUPTI_ACTIVITY_KIND_DRIVER) {
        auto& call = *reinterpret_cast<const CUpti_ActivityAPI*>(record);
        const char* name = "unknown";
        cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, call.cbid, &name);
        write("host", call, call.threadId, name);
    }
}

void give_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
    *buffer = static_cast<uint8_t*>(malloc(BUFFER_BYTES));
    *bytes = BUFFER_BYTES;
    *most_records = 0;
}

void take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t filled) {
    CUpti_Activity* record = nullptr;
    while (cuptiActivityGetNextRecord(buffer, filled, &record) == CUPTI_SUCCESS) write(record);
    free(buffer);
}

}  // namespace

extern "C" int InitializeInjection() {
    out = fopen(getenv("CUPTI_TRACE"), "w");
    cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_DRIVER);
    atexit([] {
        cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        fflush(out);
    });
    return 1;
}
