// Uses the agent from C++: scopes end with their block, also when an exception leaves it.
#include <phasor.h>

#include <stdexcept>
#include <string>

template <int first, int second> static std::string name()
{
    return std::to_string(first) + std::to_string(second);
}

int main()
{
    PHASOR_SCOPE("main");
    try {
        PHASOR_SCOPE("throws");
        throw std::runtime_error("leaves the block");
    } catch (const std::runtime_error &) {
        PHASOR_SCOPE(std::string("catches").c_str());
    }
    ::phasor_begin_on(name<1, 2>().c_str(), 1);
    ::phasor_end();
}
