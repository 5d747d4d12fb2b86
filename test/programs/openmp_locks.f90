! Takes each kind of OpenMP lock 50 times on each of three threads.
program openmp_locks
    use omp_lib
    implicit none
    integer(omp_lock_kind) :: lock
    integer(omp_nest_lock_kind) :: nest
    integer :: i, counts(3) = 0

    call omp_init_lock(lock)
    call omp_init_nest_lock(nest)
    !$omp parallel do num_threads(3)
    do i = 1, 150
        call omp_set_lock(lock)
        if (.not. omp_test_lock(lock)) counts(1) = counts(1) + 1
        call omp_unset_lock(lock)
        call omp_set_nest_lock(nest)
        counts(2) = counts(2) + 1
        call omp_unset_nest_lock(nest)
        !$omp critical (named)
        counts(3) = counts(3) + 1
        !$omp end critical (named)
    end do
    if (any(counts /= 150)) error stop
end program
