"""The least that a detached submit could do: write one SQLModel row, and send one Celery task."""

import sys

from celery import Celery
from sqlmodel import Field, Session, SQLModel, create_engine


class Job(SQLModel, table=True):
    id: int | None = Field(default=None, primary_key=True)
    model: str


database, broker = sys.argv[1:]
engine = create_engine(f"sqlite:///{database}")
SQLModel.metadata.create_all(engine)
with Session(engine) as session:
    session.add(job := Job(model="model.onnx"))
    session.commit()
    Celery(broker=broker).send_task("run", [job.id], queue="bare")
