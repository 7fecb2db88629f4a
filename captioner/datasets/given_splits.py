"""The splits that a data set gives itself: in its captions files, in lists of names, or by its folders."""

import os
from dataclasses import replace

from captioner.datasets.description import Description
from captioner.datasets.joining import AnnotatedPicture
from captioner.datasets.matching import Named, NameIndex
from captioner.datasets.names import EVAL, is_picture_name
from captioner.datasets.picture_folder import PictureFolder
from captioner.datasets.readers.annotations import CaptionsFile
from captioner.errors import CaptionerError, Setting


def apply_given_splits(
    pictures: list[AnnotatedPicture],
    description: Description,
    folder: PictureFolder,
    unsplit: str | None,
    *,
    ask: bool = True,
) -> list[AnnotatedPicture]:
    """`unsplit` says what becomes of the pictures that the splits omit. Unless it does, `ask` refuses to guess."""
    if any(picture.split for picture in pictures):
        description.splits_from.append("the captions files")
    has_training_list = False
    if description.lists:
        pictures, has_training_list = _apply_lists(pictures, description, folder)
    if not any(picture.split for picture in pictures):
        splits = folder.splits_of(picture.path.parent for picture in pictures)
        if any(splits.values()):
            description.splits_from.append("the pictures' folders")
            for picture in pictures:
                picture.split = splits.get(picture.path.parent) or (None if os.path.lexists(picture.path) else "train")

    given = {picture.split for picture in pictures}
    for picture in pictures:
        if picture.split == EVAL:
            picture.split = "test" if "val" in given else "val"
    rest = [picture for picture in pictures if not picture.split]
    if not rest or given == {None}:
        return pictures
    if ask and not unsplit and "train" in given and not has_training_list:
        raise CaptionerError(
            f"The data has a training split, but {len(rest):,} pictures, such as {rest[0].path}, are in no split. "
            "Say what they are for with ",
            *(Setting("data.unsplit", "train"), ", val, test or skip."),
        )
    if (unsplit := unsplit or ("skip" if has_training_list else "train")) == "skip":
        description.leave_out("pictures that are in no split", [picture.name for picture in rest])
        return [picture for picture in pictures if picture.split]
    for picture in rest:
        picture.split = unsplit
    return pictures


def _apply_lists(
    pictures: list[AnnotatedPicture], description: Description, folder: PictureFolder
) -> tuple[list[AnnotatedPicture], bool]:
    """Also say whether any list is for training. A list can hold a picture out, but never brings one into training."""
    index = NameIndex([Named(picture.name, picture.path) for picture in pictures])
    ids = {str(picture.annotations[0].id): [number] for number, picture in enumerate(pictures)}
    listed: dict[int, dict[str, None]] = {}
    for file in list(description.lists):
        unknown = []
        for row in file.annotations:
            found = index.candidates(Named(row.name, file.path.parent / row.name)) or ids.get(row.name, [])
            if len({pictures[number].path for number in found}) > 1:
                one, other = pictures[found[0]].path, pictures[found[-1]].path
                raise CaptionerError(
                    f"{file.path}: {row.name} could be {one} or {other}. Write its folder in the list."
                )
            for number in found:
                listed.setdefault(number, {})[row.split or file.split or "train"] = None
            if not found:
                unknown.append(row.name)
        if len(unknown) < len(file.annotations):
            description.splits_from.append(file.path.name)
            description.leave_out("names in lists of splits that have no captions", unknown)
        else:
            _refuse_stray_list(file, folder)
            description.lists.remove(file)
            description.leave_out("lists that name no picture with a caption", [file.path])
    split_pictures = []
    for number, picture in enumerate(pictures):
        splits = listed.get(number) if picture.split in (None, "train") else None
        split_pictures += [replace(picture, split=split) for split in splits] if splits else [picture]
    return split_pictures, any("train" in splits for splits in listed.values())


def _refuse_stray_list(file: CaptionsFile, folder: PictureFolder) -> None:
    """A list that matches nothing may mean the test pictures in some other spelling, so it cannot be passed over."""
    names = [row.name for row in file.annotations]
    if names and (len(names) > 1 or is_picture_name(names[0])) and not any(map(folder.named, names)):
        raise CaptionerError(
            f"{file.path} lists a split, but none of its names, such as {names[0]}, is a picture of this data set. "
            "Write them as the captions do, or move the list away."
        )
