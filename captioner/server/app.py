"""The server's routes."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer

from captioner import __version__
from captioner.decoding.captions import Caption
from captioner.decoding.options import Decoding
from captioner.errors import CaptionerError, describe_invalid
from captioner.inference.base import Captioner
from captioner.pictures.loading import ImageError
from captioner.reports.captioned import CaptionedPicture
from captioner.reports.cards import caption_fields, photo_fields, template
from captioner.reports.overlay import thumbnail
from captioner.results.candidates import caption_json
from captioner.server.access import Access
from captioner.server.batching import Batcher
from captioner.server.schema import PICTURE_BODY, REFUSALS, Answer, DecodingQuery, as_parameter
from captioner.server.uploads import Limits, Uploads

PHOTO_BOX = (960, 720)


async def _decoding(query: Annotated[DecodingQuery, Query()]) -> Decoding:  # type: ignore[valid-type]
    return Decoding(**dict(query))


Options = Annotated[Decoding, Depends(_decoding)]


def create_app(captioner: Captioner, access: Access, limits: Limits) -> FastAPI:
    batcher, uploads, explains = Batcher(captioner), Uploads(limits), _can_explain(captioner)
    page = template(__package__, "upload.html").render(
        title="captioner", has_words=explains, has_attention=captioner.attends, max_bytes=limits.body_bytes
    )
    # FastAPI's own pages are left out: they load scripts from the internet, and skip the checks on the sender.
    app = FastAPI(title="captioner", version=__version__, openapi_url=None, dependencies=[Depends(access.check_sender)])
    app.exception_handler(CaptionerError)(_refuse)
    app.exception_handler(RequestValidationError)(_refuse_query)
    described_token = [Security(HTTPBearer(auto_error=False))] if access.token else []
    captioning = APIRouter(dependencies=[*described_token, Depends(access.check_token)], responses=REFUSALS)

    async def candidates(picture: bytes, options: Decoding, *, explain: bool = False) -> list[Caption]:
        result = await asyncio.wrap_future(batcher.submit(picture, options, explain=explain))
        if isinstance(result, ImageError):
            raise result
        return result

    @captioning.post("/caption", response_model=Answer, openapi_extra={"requestBody": PICTURE_BODY})
    async def caption(request: Request, options: Options) -> JSONResponse:
        """Caption one picture, sent as the raw body or as the only file of a multipart form."""
        async with uploads.receive(request) as picture:
            return JSONResponse(caption_json(await candidates(picture, options), options.top))

    @captioning.post("/card", include_in_schema=False)
    async def card(request: Request, options: Options) -> JSONResponse:
        """For the page. The photo comes back as the model saw it: upright, and in a format that browsers show."""
        async with uploads.receive(request) as picture:
            best, *_ = await candidates(picture, options, explain=explains)
            photo = await asyncio.to_thread(lambda: photo_fields(thumbnail(picture, PHOTO_BOX), quality=80))
            return JSONResponse(caption_fields(CaptionedPicture.of(Path(), best)) | {"photo": photo})

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The server answers only once its model is loaded."""
        return {"status": "ok", "version": __version__}

    @app.get("/openapi.json", include_in_schema=False)
    async def description() -> dict[str, Any]:
        return app.openapi()

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"X-Frame-Options": "DENY"})

    app.include_router(captioning)
    return app


def _can_explain(captioner: Captioner) -> bool:
    try:
        captioner.check(Decoding(), explain=True)
    except CaptionerError:  # An exported file gives no probabilities.
        return False
    return True


async def _refuse(_: Request, error: CaptionerError) -> JSONResponse:
    return JSONResponse({"detail": error.spell(as_parameter)}, 422 if isinstance(error, ImageError) else 400)


async def _refuse_query(_: Request, error: RequestValidationError) -> JSONResponse:
    return JSONResponse({"detail": describe_invalid(error).removeprefix("query.")}, 400)  # type: ignore[arg-type]
