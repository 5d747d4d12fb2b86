! The calls of phasor.h for Fortran 2003. Trailing blanks are no part of a name.
module phasor
    use, intrinsic :: iso_c_binding, only: c_char, c_intptr_t, c_null_char
    implicit none
    private
    public :: phasor_begin, phasor_begin_on, phasor_end

    interface
        subroutine begin_in_c(name, object) bind(c, name="phasor_begin_on")
            import :: c_char, c_intptr_t
            character(kind=c_char), intent(in) :: name(*)
            integer(c_intptr_t), value :: object
        end subroutine

        subroutine phasor_end() bind(c, name="phasor_end")
        end subroutine
    end interface

contains

    recursive subroutine phasor_begin(name)
        character(len=*), intent(in) :: name

        call phasor_begin_on(name, 0_c_intptr_t)
    end subroutine

    ! "recursive" keeps the buffer on each thread's stack. Its size is fixed, and nothing is
    ! concatenated, since compilers allocate for either.
    recursive subroutine phasor_begin_on(name, object)
        character(len=*), intent(in) :: name
        integer(c_intptr_t), intent(in) :: object
        character(kind=c_char, len=1024) :: text
        integer :: length

        length = min(len_trim(name), len(text) - 1)
        text(1:length) = name(1:length)
        text(length + 1:length + 1) = c_null_char
        call begin_in_c(text, object)
    end subroutine
end module
