// Runs seeded mixes of tasks and C++ locks, and prints a sum that no schedule changes, then how
// many tasks it made and mutexes it locked.
#include <atomic>
#include <cassert>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

static std::atomic<uint64_t> sum, tasks, locks;
static std::atomic<long> alive;

// <random> would double the time that this takes to compile.
struct Random {
    uint64_t state;

    uint64_t operator()()
    {
        return (state = state * 6364136223846793005 + 1) >> 33;
    }
};

struct Counted {
    uint64_t value;
    const Counted *self = this;

    explicit Counted(uint64_t first) : value(first)
    {
        alive++;
    }
    Counted(const Counted &other) : Counted(other.value)
    {
    }
    ~Counted()
    {
        alive -= self == this;
    }
};

struct alignas(128) Aligned {
    uint64_t value;
};

struct Large {
    uint64_t values[3000];
};

static void spawn(uint64_t seed, int depth)
{
    Random random = { seed };

    for (int child = 0; depth > 0 && child < 3; child++) {
        uint64_t next = random(), chained = 0;
        bool defer = random() % 4;
        Counted counted(next);

        tasks++;
        switch (random() % 5) {
        case 0:
#pragma omp task firstprivate(counted) if (defer)
            spawn(counted.value, depth - 1);
            break;
        case 1: {
            Large large;

            large.values[0] = large.values[2999] = next;
#pragma omp task firstprivate(large) if (defer)
            spawn(large.values[0] + large.values[2999], depth - 1);
            break;
        }
        case 2: {
#ifdef __clang__
            struct {
                uint64_t value;
            } aligned = { next };
#else
            Aligned aligned = { next };
#endif
#pragma omp task firstprivate(aligned) if (defer)
            {
#ifndef __clang__
                const void *volatile address = &aligned;

                assert(reinterpret_cast<uintptr_t>(address) % alignof(Aligned) == 0);
#endif
                spawn(aligned.value, depth - 1);
            }
            break;
        }
        case 3:
            tasks++;
#pragma omp taskgroup
            {
#pragma omp task shared(chained) depend(out : chained)
                chained = next;
#pragma omp task shared(chained) depend(in : chained)
                spawn(chained, depth - 1);
            }
            break;
        default:
            tasks += 2;
#pragma omp taskloop num_tasks(3) firstprivate(counted) if (defer)
            for (int i = 0; i < 9; i++)
                sum += counted.value * i;
        }
    }
    sum += seed;
}

static void trade(uint64_t seed)
{
    static std::mutex mutexes[20], turn_mutex;
    static uint64_t accounts[20], turn;
    static std::condition_variable turned;
    Random random = { seed };

    for (int round = 0; round < 60; round++) {
        std::vector<int> held;

        for (int i = 0; i < 20; i++) {
            if (random() % 8 == 0 || round == 0) {
                mutexes[i].lock();
                held.push_back(i);
                sum += accounts[i]++;
            }
        }
        locks += held.size() + 1;
        for (; !held.empty(); held.pop_back()) {
            std::swap(held[random() % held.size()], held.back());
            mutexes[held.back()].unlock();
        }
        std::unique_lock<std::mutex> lock(turn_mutex);

        turned.wait(lock, [&] { return turn % 3 == seed % 3; });
        turn++;
        turned.notify_all();
    }
}

int main(int argc, char **argv)
{
    uint64_t seed = atoi(argv[1]);

#pragma omp parallel num_threads(3)
    spawn(seed, 5);
    std::thread threads[] = { std::thread(trade, seed), std::thread(trade, seed + 1),
                              std::thread(trade, seed + 2) };

    for (std::thread &thread : threads)
        thread.join();
    assert(alive == 0);
    printf("%lu %lu %lu\n", sum.load(), tasks.load(), locks.load());
}
