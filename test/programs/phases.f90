! Names phases from Fortran, with a literal, a padded variable and part of one.
program phases
    use, intrinsic :: iso_c_binding, only: c_intptr_t
    use phasor
    implicit none
    character(len=40) :: name = "time step"
    integer(c_intptr_t) :: step

    call phasor_begin("solve")
    do step = 1, 3
        call phasor_begin_on(name, step)
        call phasor_begin(name(1:4))
        call phasor_end()
        call phasor_end()
    end do
    call phasor_end()
end program
