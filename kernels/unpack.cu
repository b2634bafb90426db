// Moves each field of a batch from where it was uploaded to its fixed place. The blocks of one
// blockIdx.y own a field.
#include "common.cuh"

inline namespace arguments {

// The fields of a batch arrive end to end, and move to the places where the other kernels look for
// them.
struct UnpackArgs {
    const float* packed;
    const int* places;  // [fields, 3]: first word in packed, first word in unpacked, words; all
                        // multiples of 4
    float* unpacked;
};

}  // namespace arguments

KERNEL(unpack_batch, BLOCK, UnpackArgs) {
    const int* place = a.places + 3 * blockIdx.y;
    const float* from = a.packed + place[0];
    float* to = a.unpacked + place[1];
    int words = place[2];
    for (int i = 4 * global_thread(); i < words; i += 4 * gridDim.x * BLOCK)
        store_run(to + i, load_run(from + i));
}
