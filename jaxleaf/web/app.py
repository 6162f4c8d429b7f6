"""The routes, and the shapes of their JSON."""

import asyncio
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from jaxleaf import __version__
from jaxleaf.inference.classifier import Classifier
from jaxleaf.web.answering import MAX_PIXELS, Answerer
from jaxleaf.web.guard import Guard
from jaxleaf.web.uploads import LARGE_AT_ONCE, MAX_BYTES, MAX_FILES, receiving

PAGE = Path(__file__).parent / "page"


class Answer(BaseModel):
    """For one file: what `predict --out=FILE.json` writes, and two pictures on request."""

    path: str = Field(description="The file's name, as it was sent.")
    label: str | None = Field(description="The likeliest class; null for an unreadable file.")
    confidence: float | None = Field(description="That class's probability.")
    status: Literal["ok", "unsure", "unknown", "unreadable"]
    probabilities: dict[str, float] = Field(description="Of every class, by name.")
    novelty: float | None = Field(description="Above 1, the photo is unknown.")
    reason: str = Field(description="Why the file is unreadable.")
    photo: str | None = Field(None, description="A small upright JPEG, as a data: URI.")
    heatmap: str | None = Field(None, description="The same under its heatmap, if there is one.")


class Description(BaseModel):
    classes: list[str]
    calibration: str = Field(description="What the model's confidence is known to mean.")
    drawn: bool = Field(description="If true, answers about real leaves mean nothing.")
    heatmaps: bool = Field(description="Whether the model has any.")
    max_bytes: int = Field(description="In a request.")
    max_files: int = Field(description="In a request.")
    max_pixels: int = Field(description="In a photo.")


class Health(BaseModel):
    status: Literal["ok"]


class Refusal(BaseModel):
    detail: str = Field(description="The cause, and the fix.")


# `receiving` reads the body, because FastAPI would spool it to disk. So it is described by hand.
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}, "maxItems": MAX_FILES}
_FORM = {"type": "object", "properties": {"files": _FILES}, "required": ["files"]}
_BODY = {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}


def build_app(classifier: Classifier, names: Iterable[str] = ()) -> FastAPI:
    """The ASGI application. It answers to IP addresses, to `localhost` and to `names`."""
    # FastAPI's two documentation pages load their scripts from other hosts.
    app = FastAPI(title="jaxleaf", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, names=names)
    app.mount("/page", StaticFiles(directory=PAGE))
    answerer, places = Answerer(classifier), asyncio.Semaphore(LARGE_AT_ONCE)

    @app.post(
        "/predict",
        response_model=list[Answer],
        response_model_exclude_unset=True,
        responses={"4XX": {"model": Refusal, "description": "A bad or oversized upload"}},
        openapi_extra={"requestBody": _BODY},
    )
    async def predict(
        request: Request,
        heatmaps: Annotated[bool, Query(description="Add `photo` and `heatmap`.")] = False,
    ) -> list[dict[str, Any]]:
        """Answers for each file, in order. A request with no readable file is refused."""
        async with receiving(request, places) as uploads:
            answers = await answerer.answers(uploads, heatmaps)
        first, _ = answers[0]
        if all(prediction.status == "unreadable" for prediction, _ in answers):
            raise HTTPException(422, f"Cannot read {first.path or 'the file'}: {first.reason}.")
        return [dataclasses.asdict(prediction) | pictures for prediction, pictures in answers]

    @app.get("/model")
    async def model() -> Description:
        """What the model knows, and what the server takes."""
        return Description(
            classes=list(classifier.classes),
            calibration=classifier.calibration.note,
            drawn=classifier.drawn,
            heatmaps=classifier.has_heatmaps,
            max_bytes=MAX_BYTES,
            max_files=MAX_FILES,
            max_pixels=MAX_PIXELS,
        )

    @app.get("/health")
    async def health() -> Health:
        """Answers once the model is loaded, however many photos are waiting."""
        return Health(status="ok")

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.exception_handler(RequestValidationError)
    async def in_words(_: Request, error: RequestValidationError) -> JSONResponse:
        """Keeps `detail` a sentence, as in every other refusal."""
        first = error.errors()[0]
        return JSONResponse({"detail": f"`{first['loc'][-1]}`: {first['msg']}."}, 422)

    return app
