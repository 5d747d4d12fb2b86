/* What the opener gives of a process's perf map and debug files, and what it refuses. */
#include "unit.h"

#include <sched.h>
#include <sys/mount.h>

#include "model/units.h"
#include "opener/descriptor.h"
#include "opener_rig.h"

#define OWNER 61001

static pid_t child;

/* With a /tmp of its own, so that nothing is put in the machine's. */
static void contain(void)
{
    if (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
        mount("none", "/tmp", "tmpfs", 0, NULL) == 0)
        close(creat("/tmp/contained", 0600));
    rig_child_become(OWNER);
}

static char *in_child(const char *name)
{
    return g_strdup_printf("/proc/%d/root/tmp/%s", child, name);
}

static void start_child(void)
{
    skip_unless_root();
    child = rig_child(contain);

    g_autofree char *sign = in_child("contained");
    bool is_contained = access(sign, F_OK) == 0;

    if (!is_contained) {
        g_free(g_steal_pointer(&sign));
        rig_end_child(child);
        print_message("needs mount namespaces\n");
        skip();
    }
}

/* Gives 0 for a descriptor. */
static int closed(int result)
{
    return result < 0 ? result : close(result);
}

static int try_perf_map(struct rig *rig)
{
    return closed(opener_open_perf_map(rig->opener, child, g_get_real_time() * NS_PER_US));
}

static void test_perf_map_is_the_owners_own_recent_regular_file(void **state)
{
    start_child();
    g_autofree char *name = g_strdup_printf("perf-%d.map", child);
    g_autofree char *path = in_child(name);
    g_autofree char *moved = in_child("moved");

    assert_int_equal(try_perf_map(*state), -ENOENT);
    assert_int_equal(close(creat(path, 0644)), 0);
    assert_int_equal(try_perf_map(*state), -EPERM);
    assert_int_equal(chown(path, OWNER, OWNER), 0);
    assert_int_equal(try_perf_map(*state), 0);
    assert_int_equal(opener_open_perf_map(((struct rig *)*state)->opener, child, NS_PER_S), -ESRCH);
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[2]){ 0 }, 0), 0);
    assert_int_equal(try_perf_map(*state), -ESTALE);

    assert_int_equal(utimensat(AT_FDCWD, path, NULL, 0), 0);
    assert_int_equal(rename(path, moved) || symlink("moved", path) || lchown(path, OWNER, OWNER),
                     0);
    assert_int_equal(try_perf_map(*state), -EINVAL);
    assert_int_equal(unlink(path) || mkfifo(path, 0644) || chown(path, OWNER, OWNER), 0);
    assert_int_equal(try_perf_map(*state), -EINVAL);
    rig_end_child(child);
}

static void test_debug_file_is_an_elf_file_in_its_place(void **state)
{
    struct opener *opener = ((struct rig *)*state)->opener;
    uintptr_t code = (uintptr_t)start_child;

    g_autofree char *self = realpath("/proc/self/exe", NULL);
    g_autofree char *text = g_strdup_printf("%s.%d.txt", self, getpid());

    assert_true(g_file_set_contents(text, "not an ELF file", -1, NULL));
    int result = opener_open_debug_file(opener, getpid(), code, basename(text));

    unlink(text);
    assert_int_equal(result, -ENOEXEC);
    assert_int_equal(closed(opener_open_debug_file(opener, getpid(), code, basename(self))), 0);
    assert_int_equal(opener_open_debug_file(opener, getpid(), (uintptr_t)&result, basename(self)),
                     -ENOENT);
    assert_int_equal(opener_open_debug_file(opener, getpid(), code, "below/name"), -EINVAL);
    assert_int_equal(opener_open_debug_file(opener, getpid(), 0, "../name"), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_perf_map_is_the_owners_own_recent_regular_file,
                                        rig_start_local, rig_stop),
        cmocka_unit_test_setup_teardown(test_debug_file_is_an_elf_file_in_its_place,
                                        rig_start_local, rig_stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
