! The ring of ring.c, and the calls whose bindings do work of their own, through all three of MPI's
! Fortran interfaces. The file includes itself once for each.
#ifndef HANDLE
program ring
  use mpi
  integer :: error
  call MPI_Init(error)
  call claim('MPI_Init', -1, 0)
  call with_include()
  call with_module()
  call with_f08()
  call MPI_Finalize(error)
  call claim('MPI_Finalize', -1, 0)
end program

subroutine claim(name, peer, bytes)
  character(*) :: name
  integer :: peer, bytes
  character(32) :: path
  write(path, '(a, i0)') 'claims.', getpid()
  open(10, file=path, position='append')
  write(10, *) name, peer, 1, bytes
  close(10)
end subroutine

#define HANDLE(kind) integer
#define ERROR , error
subroutine with_include()
  implicit none
  include 'mpif.h'
#include "ring.F90"
end subroutine

subroutine with_module()
  use mpi
  implicit none
#include "ring.F90"
end subroutine

#undef HANDLE
#undef ERROR
#define HANDLE(kind) type(kind)
#define ERROR
subroutine with_f08()
  use mpi_f08
  implicit none
#include "ring.F90"
end subroutine

#else
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Datatype) :: pair, types(3)
  HANDLE(MPI_Request) :: requests(2)
  integer :: error, me, rank, next, previous, peer, turn, length
  integer :: counts(3), wrong(3), offsets(3)
  double precision :: sent(100), got(100)
  character(MPI_MAX_OBJECT_NAME) :: name

  sent = 1
  call MPI_Comm_rank(MPI_COMM_WORLD, me ERROR)
  call claim('MPI_Comm_rank', -1, 0)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -me, comm ERROR)
  call claim('MPI_Comm_split', -1, 0)
  rank = 2 - me
  next = mod(rank + 1, 3)
  previous = mod(rank + 2, 3)
  peer = 2 - next

  do turn = 1, 3
    call MPI_Sendrecv(sent, 10 * (me + 1), MPI_DOUBLE_PRECISION, next, 0, got, 100, &
                      MPI_DOUBLE_PRECISION, previous, 0, comm, MPI_STATUS_IGNORE ERROR)
    call claim('MPI_Sendrecv', peer, 80 * (me + 1))
  end do

  call MPI_Type_contiguous(2, MPI_DOUBLE_PRECISION, pair ERROR)
  call claim('MPI_Type_contiguous', -1, 0)
  call MPI_Type_commit(pair ERROR)
  call claim('MPI_Type_commit', -1, 0)
  call MPI_Recv_init(got, 5, pair, previous, 0, comm, requests(1) ERROR)
  call claim('MPI_Recv_init', -1, 0)
  call MPI_Send_init(sent, 5, pair, next, 0, comm, requests(2) ERROR)
  call claim('MPI_Send_init', -1, 0)
  do turn = 1, 2
    call MPI_Start(requests(turn) ERROR)
    call claim('MPI_Start', merge(peer, -1, turn == 2), merge(80, 0, turn == 2))
  end do
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE ERROR)
  call claim('MPI_Waitall', -1, 0)
  do turn = 1, 2
    call MPI_Request_free(requests(turn) ERROR)
    call claim('MPI_Request_free', -1, 0)
  end do

  counts = 2
  wrong = 7
  offsets = [0, 2, 4]
  types = pair
  call MPI_Alltoallv(sent, counts, offsets, pair, got, counts, offsets, pair, comm ERROR)
  call claim('MPI_Alltoallv', -1, 96)
  call MPI_Alltoallv(MPI_IN_PLACE, wrong, offsets, MPI_BYTE, got, counts, offsets, pair, comm ERROR)
  call claim('MPI_Alltoallv', -1, 96)
  offsets = 16 * offsets
  call MPI_Alltoallw(sent, counts, offsets, types, got, counts, offsets, types, comm ERROR)
  call claim('MPI_Alltoallw', -1, 96)
  got = 1
  call MPI_Allreduce(MPI_IN_PLACE, got, 4, MPI_DOUBLE_PRECISION, MPI_SUM, comm ERROR)
  call claim('MPI_Allreduce', -1, 32)
  if (got(1) /= 3) error stop 'MPI_IN_PLACE was lost'

  call MPI_Comm_set_name(comm, 'a ring' ERROR)
  call claim('MPI_Comm_set_name', -1, 0)
  call MPI_Comm_get_name(comm, name, length ERROR)
  call claim('MPI_Comm_get_name', -1, 0)
  if (name /= 'a ring' .or. MPI_Wtime() < 0) error stop 'a string was lost'
  call MPI_Type_free(pair ERROR)
  call claim('MPI_Type_free', -1, 0)
  call MPI_Comm_free(comm ERROR)
  call claim('MPI_Comm_free', -1, 0)
#endif
