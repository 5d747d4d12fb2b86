/* Makes NVTX ranges in every form. With REAL_NVTX it uses NVIDIA's header, and otherwise it loads
 * the injection library as that header does. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef REAL_NVTX
#include <nvtx3/nvToolsExt.h>
#define CALL(module, index, type, name, ...) nvtx##name(__VA_ARGS__)
#else
typedef struct {
    uint16_t version, size;
    uint32_t unused[7];
    int32_t messageType;
    union {
        const char *ascii;
    } message;
} nvtxEventAttributes_t;

#pragma GCC diagnostic ignored "-Wstrict-prototypes"

static void *functions[6][16], **places[6][16];
#define CALL(module, index, type, name, ...) ((type(*)())functions[module][index])(__VA_ARGS__)

static int get_module(int module, void ****table, unsigned *count)
{
    for (*count = 0; *count < 16; ++*count)
        places[module][*count] = &functions[module][*count];
    *table = places[module];
    return 1;
}

static const void *get_table(uint32_t id)
{
    static const struct {
        size_t size;
        void *get_module;
    } table = { sizeof table, get_module };

    return id == 1 ? &table : NULL;
}

__attribute__((constructor)) static void inject(void)
{
    int (*initialize)(void *) =
        dlsym(dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_LAZY), "InitializeInjectionNvtx2");

    if (!initialize(get_table))
        abort();
}
#endif

#define EVENT(type, text)                                                                          \
    (&(nvtxEventAttributes_t){ 3, sizeof(nvtxEventAttributes_t), .messageType = (type),            \
                               .message.ascii = (const char *)(text) })
#define PUSH(name) CALL(1, 9, int, RangePushA, name)
#define POP() CALL(1, 11, int, RangePop)
#define END(id) CALL(1, 7, void, RangeEnd, id)

static void *end_elsewhere(void *id)
{
    END((uint64_t)id);
    return NULL;
}

int main(void)
{
    void *domain = CALL(5, 12, void *, DomainCreateA, "lib");
    void *string = CALL(5, 10, void *, DomainRegisterStringA, domain, "registered");
    void *wide = CALL(5, 11, void *, DomainRegisterStringW, domain, L"wide");
    pthread_t thread;

    assert(domain == CALL(5, 13, void *, DomainCreateW, L"lib"));
    assert(PUSH("a") == 0 && CALL(1, 10, int, RangePushW, L"é€😀") == 1 && POP() == 1);
    assert(CALL(5, 4, int, DomainRangePushEx, domain, EVENT(3, string)) == 0 && POP() == 0);
    assert(CALL(1, 8, int, RangePushEx, EVENT(1, "event")) == 0 && POP() == 0 && POP() < 0);
    assert(CALL(5, 5, int, DomainRangePop, domain) == 0);

    uint64_t first = CALL(1, 5, uint64_t, RangeStartA, "first");
    uint64_t second = CALL(1, 6, uint64_t, RangeStartW, L"second");
    END(first);
    END(first);
    END(CALL(1, 4, uint64_t, RangeStartEx, EVENT(2, L"third")));
    pthread_create(&thread, NULL, end_elsewhere, (void *)second);
    pthread_join(thread, NULL);
    CALL(5, 3, void, DomainRangeEnd, domain,
         CALL(5, 2, uint64_t, DomainRangeStartEx, domain, EVENT(3, wide)));

    for (int i = 0; i < 300; i++)
        assert(PUSH("deep") == i);
    for (int i = 300; i-- > 0;)
        assert(POP() == i);
    PUSH("last");
    return POP();
}
