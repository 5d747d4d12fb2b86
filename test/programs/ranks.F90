! What ranks.c does between barriers, through the module that -DBINDING names. Usage: ranks ROUNDS
program ranks
  use BINDING
  implicit none
  integer :: rank, round, rounds, failure
  real(8) :: elsewhere_s, all_s
  character(16) :: argument

  call get_command_argument(1, argument)
  read (argument, *) rounds
  call cpu_time(elsewhere_s)
  call MPI_Init(failure)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, failure)
  do round = 1, rounds
    call compute(merge(0.03d0, 0.01d0, rank == 0))
    call MPI_Barrier(MPI_COMM_WORLD, failure)
  end do
  call MPI_Finalize(failure)
  call cpu_time(all_s)
  print '(i0, 2f12.6)', rank, all_s - elsewhere_s, all_s

contains

  subroutine compute(wanted_s)
    real(8), intent(in) :: wanted_s
    real(8) :: start_s, now_s
    integer, volatile :: mixed
    integer :: step

    call cpu_time(start_s)
    do
      do step = 1, 400000
        mixed = step
      end do
      call cpu_time(now_s)
      if (now_s - start_s >= wanted_s) exit
    end do
    elsewhere_s = elsewhere_s + (now_s - start_s)
  end subroutine
end program
