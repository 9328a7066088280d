/* A strict libcudart for machines with no GPU. Its device addresses cannot be read by the host,
   need all 64 bits, and are checked against their allocation on every use. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID = 1, NO_MEMORY = 2, NO_DEVICE = 100, FAULT = 700, SLOTS = 256 };
#define BASE 0x7100000000000000ull

static struct { char *memory; size_t size; } blocks[SLOTS];

/* Read and set by tests. */
int standin_live, standin_allocations, standin_copies, standin_misuses;
int standin_status, standin_allocations_left, standin_major;

void standin_reset(void) {
    for (int slot = 0; slot < SLOTS; slot++) free(blocks[slot].memory);
    memset(blocks, 0, sizeof blocks);
    standin_live = standin_allocations = standin_copies = standin_misuses = standin_status = 0;
    standin_allocations_left = SLOTS;
    standin_major = 5;
}

static int misuse(void) { return standin_misuses++, INVALID; }

/* The host's memory behind a device range, or NULL if no one allocation holds it all. */
char *standin_memory(uint64_t address, size_t size) {
    uint64_t slot = (address - BASE) >> 32, offset = address & 0xffffffff;
    if (slot >= SLOTS || !blocks[slot].memory || offset + size > blocks[slot].size) return NULL;
    return blocks[slot].memory + offset;
}

int cudaMalloc(uint64_t *address, size_t size) {
    if (standin_status) return standin_status;
    if (standin_allocations_left-- <= 0) return NO_MEMORY;
    int slot = standin_allocations++;
    blocks[slot].memory = memset(malloc(size), 0xff, size); /* NaN until it is written */
    blocks[slot].size = size;
    standin_live++;
    *address = BASE + ((uint64_t)slot << 32);
    return 0;
}

int cudaFree(uint64_t address) {
    if (!standin_memory(address, 0) || address & 0xffffffff) return misuse();
    uint64_t slot = (address - BASE) >> 32;
    free(blocks[slot].memory);
    blocks[slot].memory = NULL;
    standin_live--;
    return standin_status;
}

int cudaMemcpy(uint64_t to, uint64_t from, size_t size, int kind) {
    if (standin_status) return standin_status;
    uint64_t host = kind == 1 ? from : to;
    char *device = standin_memory(kind == 1 ? to : from, size);
    if ((kind != 1 && kind != 2) || !device || !host || host >= BASE) return misuse();
    memcpy(kind == 1 ? device : (char *)host, kind == 1 ? (char *)host : device, size);
    standin_copies++;
    return 0;
}

int cudaGetDeviceProperties(char *properties, int device) {
    if (standin_status) return standin_status;
    if (device) return misuse();
    memset(properties, 0x55, 1032); /* the structure is far longer than the name */
    strcpy(properties, "NVIDIA Tegra X1");
    return 0;
}

int cudaDeviceGetAttribute(int *value, int attribute, int device) {
    if (device || (attribute != 75 && attribute != 76)) return misuse();
    *value = attribute == 75 ? standin_major : 3;
    return 0;
}

int cudaDriverGetVersion(int *version) { return *version = 10020, 0; }

const char *cudaGetErrorString(int status) {
    switch (status) {
    case NO_MEMORY: return "out of memory";
    case NO_DEVICE: return "no CUDA-capable device is detected";
    case FAULT: return "an illegal memory access was encountered";
    default: return "invalid argument";
    }
}
